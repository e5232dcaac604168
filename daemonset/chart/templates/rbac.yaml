{{- $account := include "cgsight.serviceAccount" . -}}
{{- if .Values.serviceAccount.create -}}
apiVersion: v1
kind: ServiceAccount
{{ include "cgsight.metadata" (list . (dict "name" $account "annotations" .Values.serviceAccount.annotations)) }}
automountServiceAccountToken: false
{{- end }}
{{- if and .Values.api.enabled (.Values.rbac.create) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "cgsight.metadata" (list . (dict "clusterWide" true)) }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  {{- if .Values.api.readNodes }}
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
  {{- end }}
  {{- if .Values.events.enabled }}
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "cgsight.metadata" (list . (dict "clusterWide" true)) }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "cgsight.name" . | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ quote $account }}
    namespace: {{ include "cgsight.namespace" . | quote }}
{{- end }}
{{- if .Values.access.enabled }}
{{- $find := dict "apiGroups" (list "") "resources" (list "pods") "verbs" (list "list") }}
{{- $reach := dict "apiGroups" (list "") "resources" (list "pods/portforward") "verbs" (list "get" "create") }}
{{ include "cgsight.grant" (list . "access" (list $find $reach) .Values.access.subjects "") }}
{{- end }}
