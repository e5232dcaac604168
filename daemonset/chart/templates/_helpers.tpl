{{- define "cgsight.name" -}}
{{- $base := .Values.nameOverride | default "cgsight" -}}
{{- $usual := ternary .Release.Name (printf "%s-%s" .Release.Name $base) (contains $base .Release.Name) -}}
{{- .Values.fullnameOverride | default $usual -}}
{{- end -}}

{{- define "cgsight.namespace" -}}
{{- .Values.namespaceOverride | default .Release.Namespace -}}
{{- end -}}

{{/* Not empty unless the given switch is false. */}}
{{- define "cgsight.isOn" -}}
{{- if ne (toString .) "false" }}true{{ end -}}
{{- end -}}

{{- define "cgsight.serviceAccount" -}}
{{- $usual := ternary (include "cgsight.name" .) "default" .Values.serviceAccount.create -}}
{{- .Values.serviceAccount.name | default $usual -}}
{{- end -}}

{{/* The command line finds the agents by the first of these, so nameOverride does not change it. */}}
{{- define "cgsight.selector" -}}
app.kubernetes.io/name: cgsight
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* An object's labels, given (list $ EXTRA-LABELS). */}}
{{- define "cgsight.labels" -}}
{{- $ := first . -}}
{{- $own := set (include "cgsight.selector" $ | fromYaml) "app.kubernetes.io/version" $.Chart.AppVersion -}}
{{- merge $own (last . | default dict) ($.Values.commonLabels | default dict) | toYaml -}}
{{- end -}}

{{/* An object's metadata, given (list $ SETTINGS), which may hold name, namespace, clusterWide, labels and annotations. */}}
{{- define "cgsight.metadata" -}}
{{- $ := first . -}}
{{- $own := last . | default dict -}}
metadata:
  name: {{ $own.name | default (include "cgsight.name" $) | quote }}
  {{- if not $own.clusterWide }}
  namespace: {{ $own.namespace | default (include "cgsight.namespace" $) | quote }}
  {{- end }}
  labels:
    {{- include "cgsight.labels" (list $ $own.labels) | nindent 4 }}
  {{- with merge (dict) ($own.annotations | default dict) ($.Values.commonAnnotations | default dict) }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end -}}

{{/* A registry takes the place of the host that the repository names, if it names one. */}}
{{- define "cgsight.image" -}}
{{- $repository := .Values.image.repository -}}
{{- with (.Values.global).imageRegistry | default .Values.image.registry -}}
{{- $repository = printf "%s/%s" (trimSuffix "/" .) (regexReplaceAll "^(localhost|[^/]*[.:][^/]*)/" $repository "") -}}
{{- end -}}
{{- with .Values.image -}}
{{ $repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end -}}
{{- end -}}

{{/* Not empty if an object is wanted, given (list $ true|false|"auto" API-VERSION). */}}
{{- define "cgsight.wanted" -}}
{{- $switch := toString (index . 1) -}}
{{- if or (eq $switch "true") (and (ne $switch "false") ((first .).Capabilities.APIVersions.Has (last .))) -}}
true
{{- end -}}
{{- end -}}

{{/* The milliseconds of a duration such as 100ms or 1m30s. */}}
{{- define "cgsight.milliseconds" -}}
{{- $units := dict "ms" 1 "s" 1000 "m" 60000 "h" 3600000 "d" 86400000 -}}
{{- $total := 0 -}}
{{- range regexFindAll "[0-9]+[a-z]+" . -1 -}}
{{- $total = add $total (mul (regexFind "[0-9]+" . | atoi) (get $units (regexFind "[a-z]+" .))) -}}
{{- end -}}
{{- $total -}}
{{- end -}}

{{/* Given (list DEFAULTS CHANGES): each key of CHANGES replaces the default's, and null removes it. */}}
{{- define "cgsight.changed" -}}
{{- $result := first . -}}
{{- range $key, $value := last . | default dict -}}
{{- $_ := set $result $key $value -}}
{{- if kindIs "invalid" $value }}{{ $_ = unset $result $key }}{{ end -}}
{{- end -}}
{{- toYaml $result -}}
{{- end -}}

{{/* The terms of a node affinity are alternatives, so each has to keep off the virtual nodes. */}}
{{- define "cgsight.affinity" -}}
{{- $affinity := deepCopy (.Values.affinity | default dict) -}}
{{- if .Values.skipVirtualNodes -}}
{{- $fargate := dict "key" "eks.amazonaws.com/compute-type" "operator" "NotIn" "values" (list "fargate") -}}
{{- $virtual := dict "key" "type" "operator" "NotIn" "values" (list "virtual-kubelet") -}}
{{- $required := "requiredDuringSchedulingIgnoredDuringExecution" -}}
{{- $nodes := $affinity.nodeAffinity | default dict -}}
{{- $terms := (get $nodes $required | default dict).nodeSelectorTerms | default (list dict) -}}
{{- range $terms -}}
{{- $_ := set . "matchExpressions" (concat (.matchExpressions | default list) (list $fargate $virtual)) -}}
{{- end -}}
{{- $_ := set $affinity "nodeAffinity" (set $nodes $required (dict "nodeSelectorTerms" $terms)) -}}
{{- end -}}
{{- toYaml $affinity -}}
{{- end -}}

{{/* A Role, bound if there are subjects, given (list $ SUFFIX RULES SUBJECTS NAMESPACE). Empty means the agents' namespace. */}}
{{- define "cgsight.grant" -}}
{{- $ := first . -}}
{{- $name := printf "%s-%s" (include "cgsight.name" $) (index . 1) -}}
{{- $metadata := dict "name" $name "namespace" (last .) -}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "cgsight.metadata" (list $ $metadata) }}
rules:
  {{- index . 2 | toYaml | nindent 2 }}
{{- with index . 3 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "cgsight.metadata" (list $ $metadata) }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ quote $name }}
subjects:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{- define "cgsight.onOpenShift" -}}
{{- include "cgsight.wanted" (list . .Values.openshift.enabled "security.openshift.io/v1") -}}
{{- end -}}

{{- define "cgsight.hasPodMonitor" -}}
{{- include "cgsight.wanted" (list . .Values.podMonitor.enabled "monitoring.coreos.com/v1") -}}
{{- end -}}

{{/*
The Secret that a scrape needs, if any, as YAML: name, key, namespace, and isOwn if the chart makes it.
The Operator reads Secrets only beside the PodMonitor, so the chart's own goes there.
*/}}
{{- define "cgsight.scrapeToken" -}}
{{- $here := dict "namespace" (include "cgsight.namespace" .) -}}
{{- if .Values.bearerToken.secretName -}}
{{- merge (dict "name" .Values.bearerToken.secretName "key" .Values.bearerToken.key) $here | toYaml -}}
{{- else if not .Values.metricsToken.enabled -}}
{{- else if .Values.metricsToken.secretName -}}
{{- merge (dict "name" .Values.metricsToken.secretName "key" .Values.metricsToken.key) $here | toYaml -}}
{{- else -}}
{{- $own := dict "name" (printf "%s-metrics-token" (include "cgsight.name" .)) "key" "token" "isOwn" true -}}
{{- if include "cgsight.hasPodMonitor" . }}{{ $_ := set $own "namespace" .Values.podMonitor.namespace }}{{ end -}}
{{- merge $own $here | toYaml -}}
{{- end -}}
{{- end -}}

{{- define "cgsight.priorityClass" -}}
{{- ternary (include "cgsight.name" .) .Values.priorityClassName (eq (toString .Values.priorityClassName) "auto") | default "" -}}
{{- end -}}

{{/* Not empty if an init container opens the state directory to the agent. */}}
{{- define "cgsight.preparesState" -}}
{{- if and .Values.state.enabled .Values.state.hostPath .Values.state.prepare }}true{{ end -}}
{{- end -}}

{{- define "cgsight.pullSecrets" -}}
{{- $secrets := .Values.imagePullSecrets | default list -}}
{{- range (.Values.global).imagePullSecrets -}}
{{- $secrets = append $secrets (ternary (dict "name" .) . (kindIs "string" .)) -}}
{{- end -}}
{{- uniq $secrets | toYaml -}}
{{- end -}}

{{- define "cgsight.containerSecurity" -}}
{{- $usual := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) -}}
{{- include "cgsight.changed" (list $usual .Values.securityContext) -}}
{{- end -}}
