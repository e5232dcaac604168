{{- if .Values.dashboards.enabled }}
{{- range $path, $file := .Files.Glob "dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "cgsight.name" $ }}-dashboard-{{ base $path | trimSuffix ".json" }}
  namespace: {{ $.Values.dashboards.namespace | default $.Release.Namespace | quote }}
  labels:
    {{- merge (include "cgsight.labels" $ | fromYaml) $.Values.dashboards.labels | toYaml | nindent 4 }}
  {{- with $.Values.dashboards.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  # The sidecar puts every dashboard in one directory, so the name must not be anyone else's.
  cgsight-{{ base $path }}: |
    {{- toString $file | trim | nindent 4 }}
{{- end }}
{{- end }}
