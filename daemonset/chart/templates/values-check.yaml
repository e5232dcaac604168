{{- /* Helm renders templates in the reverse order of their names, so these come first. */ -}}
{{- if not (hasKey .Values "metricsToken") -}}
{{- fail "--reuse-values would keep the defaults of the older chart; upgrade with --reset-then-reuse-values (Helm 3.14), or with your values file" -}}
{{- end -}}
{{- $interval := include "cgsight.milliseconds" .Values.agent.interval | int -}}
{{- if or (lt $interval 10) (gt $interval 60000) -}}
{{- fail "agent.interval: it must be from 10ms to 1m" -}}
{{- end -}}
{{- if or (lt (float64 .Values.agent.cpuBudget) 0.001) (gt (float64 .Values.agent.cpuBudget) 1.0) -}}
{{- fail "agent.cpuBudget: it must be from 0.001 to 1" -}}
{{- end -}}
{{- if and .Values.events.enabled (not .Values.api.enabled) -}}
{{- fail "events.enabled: it needs api.enabled" -}}
{{- end -}}
{{- $token := include "cgsight.scrapeToken" . | fromYaml -}}
{{- if and $token (ne $token.namespace (include "cgsight.namespace" .)) (not .Values.api.enabled) -}}
{{- fail "podMonitor.namespace: without api.enabled the agents cannot read a token there; put one Secret in both namespaces, and name it in metricsToken.secretName" -}}
{{- end -}}
{{- if and .Values.report.enabled (not .Values.report.prometheus) -}}
{{- fail "report.enabled: it needs the address of Prometheus in report.prometheus" -}}
{{- end -}}
