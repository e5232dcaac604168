{{- if .Values.report.enabled -}}
{{- $own := dict "name" (printf "%s-report" (include "cgsight.name" . | trunc 45)) -}}
apiVersion: v1
kind: ServiceAccount
{{ include "cgsight.metadata" (list . $own) }}
{{- if .Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "cgsight.metadata" (list . (dict "name" $own.name "clusterWide" true)) }}
rules:
  - {apiGroups: [""], resources: [limitranges, resourcequotas], verbs: [list]}
  - {apiGroups: [apps], resources: [daemonsets, deployments, statefulsets], verbs: [list]}
  - {apiGroups: [batch], resources: [cronjobs], verbs: [list]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "cgsight.metadata" (list . (dict "name" $own.name "clusterWide" true)) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $own.name }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote $own.name }}, namespace: {{ include "cgsight.namespace" . | quote }}}
{{- end }}
---
apiVersion: batch/v1
kind: CronJob
{{ include "cgsight.metadata" (list . $own) }}
spec:
  schedule: {{ quote .Values.report.schedule }}
  concurrencyPolicy: Forbid
  # The report is the pod's log. A partial one ends with status 1, and is kept too.
  successfulJobsHistoryLimit: 4
  failedJobsHistoryLimit: 4
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: 7200
      template:
        metadata:
          labels:
            {{- /* Not the agents' name, by which the commands and the PodMonitor find them. */}}
            {{- set (include "cgsight.labels" (list . dict) | fromYaml) "app.kubernetes.io/name" "cgsight-report" | toYaml | nindent 12 }}
        spec:
          serviceAccountName: {{ quote $own.name }}
          restartPolicy: Never
          enableServiceLinks: false
          nodeSelector: {kubernetes.io/os: linux}
          {{- with include "cgsight.pullSecrets" . | fromYamlArray }}
          imagePullSecrets:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
          containers:
            - name: report
              image: {{ include "cgsight.image" . | quote }}
              imagePullPolicy: {{ .Values.image.pullPolicy }}
              args:
                - recommend
                - {{ printf "--prometheus=%s" .Values.report.prometheus | quote }}
                - --read-cluster
                - --output=markdown
                {{- range .Values.report.extraArgs }}
                - {{ quote . }}
                {{- end }}
              env: {{ toJson .Values.report.extraEnv }}
              resources: {{ toJson .Values.report.resources }}
              securityContext:
                {{- include "cgsight.containerSecurity" . | nindent 16 }}
              volumeMounts: {{ toJson .Values.report.extraVolumeMounts }}
          volumes: {{ toJson .Values.report.extraVolumes }}
{{- end }}
