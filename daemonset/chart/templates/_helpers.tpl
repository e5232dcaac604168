{{- define "cgsight.name" -}}
{{- ternary .Release.Name (printf "%s-cgsight" .Release.Name) (contains "cgsight" .Release.Name) -}}
{{- end -}}

{{/* The command line finds the agents by the first of these. */}}
{{- define "cgsight.selector" -}}
app.kubernetes.io/name: cgsight
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "cgsight.labels" -}}
{{ include "cgsight.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end -}}

{{/* An object's metadata, given (list $ EXTRA-LABELS). */}}
{{- define "cgsight.metadata" -}}
{{- $ := first . -}}
metadata:
  name: {{ include "cgsight.name" $ }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- merge (include "cgsight.labels" $ | fromYaml) (last .) | toYaml | nindent 4 }}
{{- end -}}

{{- define "cgsight.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end -}}
{{- end -}}

{{/* Not empty if an Operator object is wanted, given (list $ true|false|"auto"). */}}
{{- define "cgsight.wanted" -}}
{{- $switch := toString (last .) -}}
{{- if or (eq $switch "true") (and (eq $switch "auto") ((first .).Capabilities.APIVersions.Has "monitoring.coreos.com/v1")) -}}
true
{{- end -}}
{{- end -}}
