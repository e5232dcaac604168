{{- $token := include "cgsight.scrapeToken" . | fromYaml -}}
{{- if $token.isOwn -}}
# An account with no rights, whose token the cluster makes. So the chart renders the same every time.
apiVersion: v1
kind: ServiceAccount
{{ include "cgsight.metadata" (list . $token) }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
{{ include "cgsight.metadata" (list . (merge (dict "annotations" (dict "kubernetes.io/service-account.name" $token.name)) $token)) }}
type: kubernetes.io/service-account-token
{{- if and (ne $token.namespace (include "cgsight.namespace" .)) .Values.rbac.create }}
{{- $rules := list (dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" (list $token.name) "verbs" (list "get")) }}
{{- $agent := dict "kind" "ServiceAccount" "name" (include "cgsight.serviceAccount" .) "namespace" (include "cgsight.namespace" .) }}
{{ include "cgsight.grant" (list . "metrics-token" $rules (list $agent) $token.namespace) }}
{{- end }}
{{- end }}
