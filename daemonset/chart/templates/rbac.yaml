apiVersion: v1
kind: ServiceAccount
{{ include "cgsight.metadata" (list . dict) }}
automountServiceAccountToken: false
{{- if .Values.api.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "cgsight.name" . }}
  labels:
    {{- include "cgsight.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  {{- if .Values.api.readNodes }}
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "cgsight.name" . }}
  labels:
    {{- include "cgsight.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "cgsight.name" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "cgsight.name" . }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
