global:
  scrape_interval: 5s
  evaluation_interval: 5s
rule_files: [rules.yml]
scrape_configs:
  - job_name: polypwatch
    static_configs:
      - targets: ["polypwatch-server:8002"]
