{{- if include "cgsight.wanted" (list . .Values.prometheusRule.enabled "monitoring.coreos.com/v1") -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "cgsight.metadata" (list . .Values.prometheusRule) }}
spec:
  groups:
    {{- include "cgsight.rules.groups" . | nindent 4 }}
{{- end }}
