apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-balancer
data:
  haproxy.cfg: |
    {{- .Files.Get "files/haproxy.cfg" | trim | nindent 4 }}
        server-template triton {{ .Values.replicas.max }} {{ .Release.Name }}-server.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}:8001 resolvers cluster init-addr none

    resolvers cluster
        parse-resolv-conf
        accepted_payload_size 8192
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-balancer
spec:
  replicas: 2
  selector:
    matchLabels: {app: {{ .Release.Name }}-balancer}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}-balancer}
      annotations:
        checksum/config: {{ print (.Files.Get "files/haproxy.cfg") .Values.replicas.max | sha256sum | quote }}
    spec:
      {{- include "polypwatch.pod" . | nindent 6 }}
      containers:
        - name: haproxy
          image: {{ .Values.images.balancer | quote }}
          env: [{name: LISTEN, value: ":8001"}, {name: TLS, value: /tls}]
          ports: [{name: grpc, containerPort: 8001}]
          resources:
            requests: {cpu: 500m, memory: 256Mi}
          {{- include "polypwatch.confined" . | nindent 10 }}
          readinessProbe: {tcpSocket: {port: grpc}}
          volumeMounts:
            - {name: config, mountPath: /usr/local/etc/haproxy, readOnly: true}
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - {name: config, configMap: {name: {{ .Release.Name }}-balancer}}
        - name: tls
          secret:
            secretName: {{ .Values.tlsSecret | quote }}
            items:
              - {key: ca.pem, path: ca.pem}
              - {key: cert.pem, path: cert.pem}
              - {key: key.pem, path: cert.pem.key}  # where HAProxy looks
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  type: {{ .Values.service.type }}
  selector: {app: {{ .Release.Name }}-balancer}
  ports: [{name: grpc, port: {{ .Values.service.port }}, targetPort: grpc}]
