{{- if include "cgsight.onOpenShift" . -}}
# Of the built-in constraints, only `privileged` admits both a hostPath and a seccomp profile.
apiVersion: security.openshift.io/v1
kind: SecurityContextConstraints
{{ include "cgsight.metadata" (list . (dict "clusterWide" true)) }}
users:
  - system:serviceaccount:{{ include "cgsight.namespace" . }}:{{ include "cgsight.serviceAccount" . }}
priority: 0
allowedCapabilities: []
defaultAddCapabilities: []
allowHostDirVolumePlugin: true
allowHostIPC: false
allowHostNetwork: false
allowHostPID: false
allowHostPorts: {{ not (empty .Values.hostPort) }}
allowPrivilegeEscalation: false
allowPrivilegedContainer: false
readOnlyRootFilesystem: true
requiredDropCapabilities: [ALL]
# The init container that prepares the state directory is root, with no capabilities.
runAsUser: {type: {{ include "cgsight.preparesState" . | empty | ternary "MustRunAsNonRoot" "RunAsAny" }}}
fsGroup: {type: RunAsAny}
supplementalGroups: {type: RunAsAny}
seLinuxContext: {type: RunAsAny}
seccompProfiles: [runtime/default]
volumes: [configMap, downwardAPI, emptyDir, hostPath, projected, secret]
{{- if .Values.openshift.clusterMonitoring }}
{{- $rules := list (dict "apiGroups" (list "") "resources" (list "pods") "verbs" (list "get" "list" "watch")) }}
{{- $prometheus := dict "kind" "ServiceAccount" "name" "prometheus-k8s" "namespace" "openshift-monitoring" }}
{{ include "cgsight.grant" (list . "prometheus" $rules (list $prometheus) "") }}
{{- end }}
{{- end }}
