{{- if include "cgsight.wanted" (list . .Values.podMonitor.enabled) -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "cgsight.metadata" (list . .Values.podMonitor.labels) }}
spec:
  selector:
    matchLabels:
      {{- include "cgsight.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ .Values.podMonitor.interval }}
      # Series carry the namespace, pod and container that they measure, not the agent's own.
      honorLabels: true
      {{- with .Values.tls.secretName }}
      scheme: https
      tlsConfig:
        serverName: {{ quote $.Values.tls.serverName }}
        ca:
          secret: {name: {{ quote . }}, key: {{ quote $.Values.tls.caKey }}}
      {{- end }}
      {{- with .Values.bearerToken.secretName }}
      authorization:
        credentials: {name: {{ quote . }}, key: {{ quote $.Values.bearerToken.key }}}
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
