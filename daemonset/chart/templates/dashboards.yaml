{{- if .Values.dashboards.enabled }}
{{- /* A panel's least step replaces the data source's scrape interval, so it must not be the shorter. */}}
{{- $step := printf `"interval": "%ds"` (max 30 (div (include "cgsight.milliseconds" .Values.podMonitor.interval) 1000)) }}
{{- range $path, $file := .Files.Glob "dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
{{- $name := printf "%s-dashboard-%s" (include "cgsight.name" $) (base $path | trimSuffix ".json") }}
{{ include "cgsight.metadata" (list $ (merge (dict "name" $name) $.Values.dashboards)) }}
data:
  # The sidecar puts every dashboard in one directory, so the name must not be anyone else's.
  cgsight-{{ base $path }}: |
    {{- toString $file | replace `"interval": "30s"` $step | trim | nindent 4 }}
{{- end }}
{{- end }}
