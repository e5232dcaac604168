{{- if .Values.dashboards.enabled }}
{{- range $path, $file := .Files.Glob "dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
{{- $name := printf "%s-dashboard-%s" (include "cgsight.name" $) (base $path | trimSuffix ".json") }}
{{ include "cgsight.metadata" (list $ (merge (dict "name" $name) $.Values.dashboards)) }}
data:
  # The sidecar puts every dashboard in one directory, so the name must not be anyone else's.
  cgsight-{{ base $path }}: |
    {{- toString $file | trim | nindent 4 }}
{{- end }}
{{- end }}
