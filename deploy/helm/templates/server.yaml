apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-server
spec:
  selector:
    matchLabels: {app: {{ .Release.Name }}-server}
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}  # needs no spare GPU
  template:
    metadata:
      labels: {app: {{ .Release.Name }}-server}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8002"}
    spec:
      {{- include "polypwatch.pod" . | nindent 6 }}
      initContainers:
        - name: export
          image: {{ .Values.images.export | quote }}
          args:
            - export
            - --target=gpu
            - --out=/models/current
            {{- if .Values.weights.claim }}
            - {{ printf "--weights=/weights/%s" .Values.weights.folder | quote }}
            {{- end }}
          env: [{name: HOME, value: /tmp}]
          {{- include "polypwatch.confined" . | nindent 10 }}
          volumeMounts:
            - {name: models, mountPath: /models}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.weights.claim }}
            - {name: weights, mountPath: /weights, readOnly: true}
            {{- end }}
      containers:
        - name: triton
          image: {{ .Values.images.triton | quote }}
          ports:
            - {name: grpc, containerPort: 8001}
            - {name: metrics, containerPort: 8002}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          {{- include "polypwatch.confined" . | nindent 10 }}
          startupProbe:  # engines are built first
            {{- include "polypwatch.probe" . | nindent 12 }}
            failureThreshold: 180
          readinessProbe:
            {{- include "polypwatch.probe" . | nindent 12 }}
            failureThreshold: 1
          livenessProbe:  # the watchdog gets the first try
            {{- include "polypwatch.probe" . | nindent 12 }}
            failureThreshold: 18
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
            - {name: engines, mountPath: /engines}
            - {name: tls, mountPath: /tls, readOnly: true}
            - {name: shm, mountPath: /dev/shm}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: models, emptyDir: {}}
        - {name: engines, persistentVolumeClaim: {claimName: {{ .Release.Name }}-engines}}
        - {name: tmp, emptyDir: {}}
        - {name: shm, emptyDir: {medium: Memory, sizeLimit: 2Gi}}
        - {name: tls, secret: {secretName: {{ .Values.tlsSecret | quote }}}}
        {{- if .Values.weights.claim }}
        - {name: weights, persistentVolumeClaim: {claimName: {{ .Values.weights.claim | quote }}, readOnly: true}}
        {{- end }}
---
# TensorRT engines take minutes to build, so the servers share them and keep them.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ .Release.Name }}-engines
spec:
  accessModes: [{{ .Values.engines.accessMode }}]
  {{- with .Values.engines.storageClass }}
  storageClassName: {{ . | quote }}
  {{- end }}
  resources:
    requests: {storage: {{ .Values.engines.size }}}
---
# Headless, so that the balancer sees each ready server.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-server
spec:
  clusterIP: None
  selector: {app: {{ .Release.Name }}-server}
  ports:
    - {name: grpc, port: 8001}
    - {name: metrics, port: 8002}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ .Release.Name }}-server
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ .Release.Name }}-server}
  minReplicas: {{ .Values.replicas.min }}
  maxReplicas: {{ .Values.replicas.max }}
  metrics:
    - type: Pods
      pods:
        metric: {name: polypwatch_queue_seconds}
        target: {type: AverageValue, averageValue: {{ .Values.queueSecondsTarget | quote }}}
  behavior:
    scaleDown: {stabilizationWindowSeconds: 1800}  # rooms rest between patients
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}-server
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: {{ .Release.Name }}-server}
