{{- if eq (toString .Values.priorityClassName) "auto" -}}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
{{ include "cgsight.metadata" (list . (dict "clusterWide" true)) }}
description: For cgsight's agents, which are evicted after workloads and preempt none.
# The highest that is not kept for the system.
value: 1000000000
preemptionPolicy: Never
{{- end }}
