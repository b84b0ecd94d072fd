{{- define "polypwatch.confined" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "polypwatch.pod" -}}
automountServiceAccountToken: false
securityContext:
  runAsNonRoot: true
  runAsUser: 1000
  fsGroup: 1000
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* A real inference on every model. Triton's own health stays true when a Python model dies. */}}
{{- define "polypwatch.probe" -}}
exec: {command: [python3, -m, polypwatch_app.hosting.container, probe]}
timeoutSeconds: 20
periodSeconds: 10
{{- end }}
