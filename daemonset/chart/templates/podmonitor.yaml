{{- if include "cgsight.hasPodMonitor" . -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "cgsight.metadata" (list . .Values.podMonitor) }}
spec:
  selector:
    matchLabels:
      {{- include "cgsight.selector" . | nindent 6 }}
  {{- if .Values.podMonitor.namespace }}
  {{- if or .Values.tls.secretName .Values.bearerToken.secretName .Values.metricsToken.secretName }}
  # The Operator looks for your own Secrets in this object's namespace, so copy them there.
  {{- end }}
  namespaceSelector:
    matchNames: [{{ include "cgsight.namespace" . | quote }}]
  {{- end }}
  {{- range $limit := list "sampleLimit" "targetLimit" "labelLimit" "labelNameLengthLimit" "labelValueLengthLimit" }}
  {{- with get $.Values.podMonitor $limit }}
  {{ $limit }}: {{ int64 . }}
  {{- end }}
  {{- end }}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ .Values.podMonitor.interval }}
      {{- with .Values.podMonitor.scrapeTimeout }}
      {{- if gt (include "cgsight.milliseconds" . | int) (include "cgsight.milliseconds" $.Values.podMonitor.interval | int) }}
      {{- fail "podMonitor.scrapeTimeout: it must not be longer than podMonitor.interval" }}
      {{- end }}
      scrapeTimeout: {{ . }}
      {{- end }}
      # Series carry the namespace, pod and container that they measure, not the agent's own.
      honorLabels: true
      {{- with .Values.tls.secretName }}
      scheme: https
      tlsConfig:
        serverName: {{ quote $.Values.tls.serverName }}
        ca:
          secret: {name: {{ quote . }}, key: {{ quote $.Values.tls.caKey }}}
      {{- end }}
      {{- with include "cgsight.scrapeToken" . | fromYaml }}
      authorization:
        credentials: {name: {{ quote .name }}, key: {{ quote .key }}}
      {{- end }}
      relabelings:
        # Left in place, the agent's names would fill in wherever a series has none, as a pod's has no container.
        - {action: labeldrop, regex: namespace|pod|container}
        - {targetLabel: job, replacement: cgsight}
        - {targetLabel: node, sourceLabels: [__meta_kubernetes_pod_node_name]}
        - {targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_node_name]}
        {{- with .Values.podMonitor.relabelings }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- $metricRelabelings := list }}
      {{- if .Values.cadvisorNames.enabled }}
      {{- range $label, $value := .Values.cadvisorNames.labels }}
      {{- $metricRelabelings = append $metricRelabelings (dict "sourceLabels" (list "__name__") "regex" "container_.+" "targetLabel" $label "replacement" $value) }}
      {{- end }}
      {{- end }}
      {{- with concat $metricRelabelings .Values.podMonitor.metricRelabelings }}
      metricRelabelings:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
