{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "cgsight.metadata" (list . dict) }}
spec:
  podSelector:
    matchLabels:
      {{- include "cgsight.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - {port: 9753, protocol: TCP}
      {{- with .Values.networkPolicy.ingressFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
  {{- if .Values.api.enabled }}
  egress:
    - ports:
        {{- range .Values.networkPolicy.apiServerPorts }}
        - {port: {{ . }}, protocol: TCP}
        {{- end }}
        # Some clusters give pods the API server's address as a name.
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
  {{- end }}
{{- end }}
