{{/*
The files in rules/ are plain Prometheus rules, which these templates adapt to the values. They rely on this:

- The number that `threshold` replaces is the last on each line of an expression that ends in `# threshold`.
- The series of workloads have the names that cgsight.rules.inNamespaces looks for.
- A range is written as [3m], with no subquery.
*/}}

{{- define "cgsight.rules.wanted" -}}
{{- include "cgsight.wanted" (list . .Values.prometheusRule.enabled "monitoring.coreos.com/v1") -}}
{{- if .Values.googleManagedPrometheus.enabled }}{{ include "cgsight.isOn" .Values.prometheusRule.enabled }}{{ end -}}
{{- end -}}

{{/* The rule groups, as a YAML list. */}}
{{- define "cgsight.rules.groups" -}}
{{- $settings := .Values.prometheusRule -}}
{{- $scrape := div (include "cgsight.milliseconds" .Values.podMonitor.interval) 1000 -}}
{{- if gt $scrape 120 -}}
{{- fail "podMonitor.interval: the rules need a scrape every 2m or less, since Prometheus forgets a sample after 5m" -}}
{{- end -}}
{{- $unknown := concat $settings.disabledAlerts (keys ($settings.alerts | default dict)) -}}
{{- $groups := list -}}
{{- range $_, $file := .Files.Glob "rules/*.yaml" -}}
{{- range $group := (toString $file | fromYaml).groups -}}
{{- $rules := list -}}
{{- range $rule := $group.rules -}}
{{- $unknown = without $unknown $rule.alert -}}
{{- if not (has $rule.alert $settings.disabledAlerts) -}}
{{- include "cgsight.rules.fitScrapes" (list $rule $scrape) -}}
{{- if $rule.alert -}}
{{- include "cgsight.rules.tune" (list $rule $settings) -}}
{{- include "cgsight.rules.requireMetrics" (list $rule $.Values.agent.disableMetrics) -}}
{{- end -}}
{{- $rules = append $rules $rule -}}
{{- end -}}
{{- end -}}
{{- with $rules }}{{ $groups = append $groups (dict "name" $group.name "rules" .) }}{{ end -}}
{{- end -}}
{{- end -}}
{{- with $unknown -}}
{{- fail (printf "prometheusRule: there is no alert called %s; docs/alerts.md lists them" (join ", " .)) -}}
{{- end -}}
{{- toYaml $groups -}}
{{- end -}}

{{/* Given (list RULE SCRAPE-SECONDS): a range must always hold two samples, and a wait must outlast one. */}}
{{- define "cgsight.rules.fitScrapes" -}}
{{- $rule := first . -}}
{{- $range := div (mul (last .) 5) 2 -}}
{{- $wait := mul (last .) 2 -}}
{{- range regexFindAll "\\[[0-9]+[smh]\\]" $rule.expr -1 -}}
{{- if lt (div (include "cgsight.milliseconds" .) 1000) $range -}}
{{- $_ := set $rule "expr" (replace . (printf "[%ds]" $range) $rule.expr) -}}
{{- end -}}
{{- end -}}
{{- with $rule.for -}}
{{- if lt (div (include "cgsight.milliseconds" .) 1000) $wait -}}
{{- $_ := set $rule "for" (printf "%ds" $wait) -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{/* Given (list ALERT .Values.prometheusRule). */}}
{{- define "cgsight.rules.tune" -}}
{{- $rule := first . -}}
{{- $all := last . -}}
{{- $own := get ($all.alerts | default dict) $rule.alert | default dict -}}
{{- $severity := $rule.labels.severity -}}
{{- $_ := mergeOverwrite $rule.labels $all.alertLabels -}}
{{- if eq $severity "critical" }}{{ $_ = set $rule.labels "severity" $severity }}{{ end -}}
{{- $_ = mergeOverwrite $rule.labels ($own.labels | default dict) (pick $own "severity") -}}
{{- with $own.for }}{{ $_ = set $rule "for" . }}{{ end -}}
{{- with $all.runbookUrl -}}
{{- $_ = set $rule.annotations "runbook_url" (printf "%s#%s" . (lower $rule.alert)) -}}
{{- end -}}
{{- if hasKey $own "threshold" -}}
{{- $marked := "[0-9][0-9.]*([^0-9\\n]*# threshold)" -}}
{{- if not (regexMatch $marked $rule.expr) -}}
{{- fail (printf "prometheusRule.alerts.%s: this alert has no threshold to set" $rule.alert) -}}
{{- end -}}
{{- $_ = set $rule "expr" (regexReplaceAll $marked $rule.expr (printf "%v${1}" $own.threshold)) -}}
{{- end -}}
{{- $only := $own.namespaces | default $all.namespaces -}}
{{- $except := concat ($own.excludeNamespaces | default list) ($all.excludeNamespaces | default list) -}}
{{- $narrowed := include "cgsight.rules.inNamespaces" (list $rule.expr $only $except) -}}
{{- if and (or $own.namespaces $own.excludeNamespaces) (eq $narrowed $rule.expr) -}}
{{- fail (printf "prometheusRule.alerts.%s: this alert is about nodes, which have no namespace" $rule.alert) -}}
{{- end -}}
{{- $_ = set $rule "expr" $narrowed -}}
{{- end -}}

{{/* Given (list EXPRESSION NAMESPACES EXCLUDED), the expression with a matcher on each series of a workload. */}}
{{- define "cgsight.rules.inNamespaces" -}}
{{- $expression := first . -}}
{{- $matchers := list -}}
{{- with index . 1 }}{{ $matchers = append $matchers (printf "namespace=~%q" (join "|" .)) }}{{ end -}}
{{- with index . 2 }}{{ $matchers = append $matchers (printf "namespace!~%q" (join "|" .)) }}{{ end -}}
{{- if $matchers -}}
{{- $series := "\\b((cgsight_container|cgsight_pod|kube_pod)_\\w+|(workload_container|workload|container|pod):[\\w:]+)" -}}
{{- $expression = regexReplaceAll $series $expression "${1}{MATCHERS}" | replace "{MATCHERS}{" "{MATCHERS, " -}}
{{- $expression = replace "MATCHERS" (join ", " $matchers) $expression -}}
{{- end -}}
{{- $expression -}}
{{- end -}}

{{/* Given (list ALERT DISABLED-FAMILIES): an alert that could never fire must not look installed. */}}
{{- define "cgsight.rules.requireMetrics" -}}
{{- $rule := first . -}}
{{- range last . -}}
{{- $name := ternary . (printf "cgsight_(container_|pod_)?%s" .) (hasPrefix "cgsight_" .) -}}
{{- if regexMatch (printf "%s(_total)?\\b" (trimSuffix "_total" $name)) $rule.expr -}}
{{- fail (printf "agent.disableMetrics: %s needs %s; keep that, or list the alert in prometheusRule.disabledAlerts" $rule.alert .) -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{/* The families to add to the agent's profile, with commas: the user's, and what the rules need beyond `minimal`. */}}
{{- define "cgsight.enabledMetrics" -}}
{{- $names := .Values.agent.enableMetrics | default list -}}
{{- if and (eq .Values.agent.metrics "minimal") (include "cgsight.rules.wanted" .) -}}
{{- range include "cgsight.rules.groups" . | fromYamlArray -}}
{{- range .rules -}}
{{- range regexFindAll "\\bcgsight_(container|pod|cgroup)_\\w+" .expr -1 -}}
{{- $names = append $names (regexReplaceAll "_(bucket|sum|count)$" . "") -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- uniq $names | join "," -}}
{{- end -}}
