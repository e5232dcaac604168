{{- if and (hasPrefix "system-" (include "cgsight.priorityClass" .)) (ne (include "cgsight.namespace" .) "kube-system") -}}
# Some clusters, GKE among them, admit a system priority class only in a namespace with a quota for it.
apiVersion: v1
kind: ResourceQuota
{{ include "cgsight.metadata" (list . dict) }}
spec:
  hard:
    pods: 100k
  scopeSelector:
    matchExpressions:
      - scopeName: PriorityClass
        operator: In
        values: [{{ .Values.priorityClassName }}]
{{- end }}
