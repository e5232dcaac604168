{{- if include "cgsight.wanted" (list . .Values.prometheusRule.enabled) -}}
{{- $settings := .Values.prometheusRule -}}
{{- $unknown := $settings.disabledAlerts -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "cgsight.metadata" (list . $settings.labels) }}
spec:
  groups:
    {{- range $_, $file := .Files.Glob "rules/*.yaml" }}
    {{- range $group := (toString $file | fromYaml).groups }}
    {{- $rules := list }}
    {{- range $rule := $group.rules }}
    {{- if $rule.alert }}
    {{- $unknown = without $unknown $rule.alert }}
    {{- $_ := mergeOverwrite $rule.labels $settings.alertLabels }}
    {{- with $settings.runbookUrl }}
    {{- $_ := set $rule.annotations "runbook_url" (printf "%s#%s" . (lower $rule.alert)) }}
    {{- end }}
    {{- end }}
    {{- if not (has $rule.alert $settings.disabledAlerts) }}
    {{- $rules = append $rules $rule }}
    {{- end }}
    {{- end }}
    {{- with $rules }}
    - name: {{ $group.name }}
      rules:
        {{- toYaml . | nindent 8 }}
    {{- end }}
    {{- end }}
    {{- end }}
{{- with $unknown }}
{{- fail (printf "prometheusRule.disabledAlerts: there is no alert called %s; docs/alerts.md lists them" (join ", " .)) }}
{{- end }}
{{- end }}
