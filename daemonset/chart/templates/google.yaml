{{- if .Values.googleManagedPrometheus.enabled -}}
{{- $namespace := include "cgsight.namespace" . -}}
{{- $token := include "cgsight.scrapeToken" . | fromYaml -}}
# A PodMonitoring would put the agent's own namespace on every series. The name becomes the job label.
apiVersion: monitoring.googleapis.com/v1
kind: ClusterPodMonitoring
{{ include "cgsight.metadata" (list . (dict "name" "cgsight" "clusterWide" true)) }}
spec:
  selector:
    matchLabels:
      {{- include "cgsight.selector" . | nindent 6 }}
  targetLabels:
    metadata: [node]
  endpoints:
    - port: metrics
      interval: {{ .Values.podMonitor.interval }}
      {{- with .Values.tls.secretName }}
      scheme: https
      tls:
        serverName: {{ quote $.Values.tls.serverName }}
        ca:
          secret: {namespace: {{ quote $namespace }}, name: {{ quote . }}, key: {{ quote $.Values.tls.caKey }}}
      {{- end }}
      {{- with $token }}
      authorization:
        type: Bearer
        credentials:
          secret: {namespace: {{ quote .namespace }}, name: {{ quote .name }}, key: {{ quote .key }}}
      {{- end }}
{{- if include "cgsight.isOn" .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.googleapis.com/v1
kind: ClusterRules
{{ include "cgsight.metadata" (list . (dict "clusterWide" true)) }}
spec:
  groups:
    {{- include "cgsight.rules.groups" . | nindent 4 }}
{{- end }}
{{- $secrets := dict }}
{{- with .Values.tls.secretName }}{{ $_ := set $secrets $namespace (list .) }}{{ end }}
{{- with $token }}{{ $_ := set $secrets .namespace (append (get $secrets .namespace | default list) .name | uniq) }}{{ end }}
{{- $collector := dict "kind" "ServiceAccount" "name" "collector" "namespace" .Values.googleManagedPrometheus.collectorNamespace }}
{{- range $where, $names := $secrets }}
{{- $rules := list (dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" $names "verbs" (list "get" "list" "watch")) }}
{{ include "cgsight.grant" (list $ "collector" $rules (list $collector) $where) }}
{{- end }}
{{- end }}
