# A suite's server: mutual TLS on port 8001, and Grafana on this host's port 3000.
# Make the certificates first. See docs/operations.md.
name: polypwatch

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: ["/tmp:mode=1777"]

x-export: &export
  <<: *confined
  image: polypwatch-export:0.2.0
  build: {context: ., dockerfile: deploy/export.Dockerfile}
  environment: {HOME: /tmp}
  volumes:
    - ${POLYPWATCH_WEIGHTS}:/weights:ro
    - models:/models

x-triton: &triton
  <<: *confined
  image: polypwatch-triton:0.2.0
  build: {context: ., dockerfile: deploy/triton.Dockerfile}
  init: true
  restart: unless-stopped
  shm_size: 2gb
  ulimits: {memlock: -1}
  ports: ["8001:8001"]
  networks:
    default: {aliases: [polypwatch-server]}
  volumes:
    - models:/models:ro
    - engines:/engines
    - type: bind
      source: ${POLYPWATCH_TLS}
      target: /tls
      read_only: true
      bind: {create_host_path: false}
  healthcheck:
    test: [CMD, python3, -m, polypwatch_app.hosting.container, probe]
    interval: 30s
    timeout: 20s
    start_period: 30m

services:
  export:
    <<: *export
    profiles: [gpu]
    command: [export, --target=gpu, --weights=/weights, --out=/models/current]

  triton:
    <<: *triton
    profiles: [gpu]
    depends_on:
      export: {condition: service_completed_successfully}
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  export-cpu:
    <<: *export
    profiles: [cpu]
    command: [export, --target=cpu, --weights=/weights, --out=/models/current]

  triton-cpu:
    <<: *triton
    profiles: [cpu]
    depends_on:
      export-cpu: {condition: service_completed_successfully}

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/monitoring:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.1
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:  # view only, with no account and no calls home
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /dashboards/dashboard.json
    volumes:
      - ./deploy/monitoring/grafana/datasource.yml:/etc/grafana/provisioning/datasources/polypwatch.yml:ro
      - ./deploy/monitoring/grafana/provider.yml:/etc/grafana/provisioning/dashboards/polypwatch.yml:ro
      - ./deploy/monitoring/grafana/dashboard.json:/dashboards/dashboard.json:ro
      - grafana:/var/lib/grafana

volumes:
  engines:
  grafana:
  models:
  prometheus:
