{{- if (.Values.googleManagedPrometheus).enabled -}}
{{- $namespace := include "cgsight.namespace" . -}}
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
      {{- with .Values.bearerToken.secretName }}
      authorization:
        type: Bearer
        credentials:
          secret: {namespace: {{ quote $namespace }}, name: {{ quote . }}, key: {{ quote $.Values.bearerToken.key }}}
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
{{- with compact (list .Values.tls.secretName .Values.bearerToken.secretName) | uniq }}
{{- $rules := list (dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" . "verbs" (list "get" "list" "watch")) }}
{{- $collector := dict "kind" "ServiceAccount" "name" "collector" "namespace" ($.Values.googleManagedPrometheus.collectorNamespace | default "gmp-system") }}
{{ include "cgsight.grant" (list $ "collector" $rules (list $collector)) }}
{{- end }}
{{- end }}
