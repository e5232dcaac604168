{{- $scheme := ternary "HTTP" "HTTPS" (empty .Values.tls.secretName) -}}
{{- $token := include "cgsight.scrapeToken" . | fromYaml -}}
{{- $mountsToken := and $token (eq $token.namespace (include "cgsight.namespace" .)) -}}
{{- $placement := pick .Values "nodeSelector" "tolerations" -}}
{{- $_ := set $placement "priorityClassName" (include "cgsight.priorityClass" .) -}}
{{- $_ = set $placement "affinity" (include "cgsight.affinity" . | fromYaml) -}}
{{- $_ = set $placement "imagePullSecrets" (include "cgsight.pullSecrets" . | fromYamlArray) -}}
{{- $podSecurity := dict "runAsNonRoot" true "runAsUser" 65532 "runAsGroup" 65532 "fsGroup" 65532 "seccompProfile" (dict "type" "RuntimeDefault") -}}
{{- if and .Values.state.enabled .Values.state.hostPath -}}
{{- /* Under SELinux each pod would get categories of its own, and could not read the files of the last. */ -}}
{{- $_ = set $podSecurity "seLinuxOptions" (dict "level" "s0:c753,c975") -}}
{{- end -}}
{{- /* Some meshes can pass a stranger's connection on as a port-forward would. */ -}}
{{- $noMeshLabels := dict "sidecar.istio.io/inject" "false" "kuma.io/sidecar-injection" "disabled" -}}
{{- $noMeshAnnotations := dict "linkerd.io/inject" "disabled" "consul.hashicorp.com/connect-inject" "false" -}}
apiVersion: apps/v1
kind: DaemonSet
{{ include "cgsight.metadata" (list . dict) }}
spec:
  selector:
    matchLabels:
      {{- include "cgsight.selector" . | nindent 6 }}
  updateStrategy:
    {{- toYaml .Values.updateStrategy | nindent 4 }}
  template:
    metadata:
      labels:
        {{- include "cgsight.labels" (list . (merge (dict) .Values.podLabels $noMeshLabels)) | nindent 8 }}
      annotations:
        {{- /* The command line reads this one before it connects. */}}
        {{- merge (dict "cgsight/scheme" (lower $scheme)) .Values.podAnnotations $noMeshAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "cgsight.serviceAccount" . | quote }}
      automountServiceAccountToken: {{ .Values.api.enabled }}
      # A Service called cgsight would otherwise add CGSIGHT_* variables of its own.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      {{- range $field, $value := $placement }}
      {{- with $value }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      securityContext:
        {{- include "cgsight.changed" (list $podSecurity .Values.podSecurityContext) | nindent 8 }}
      {{- if include "cgsight.preparesState" . }}
      # The kubelet makes the directory for root. As its owner, this opens it to the agent's group.
      initContainers:
        - name: prepare-state
          image: {{ include "cgsight.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          {{- $asRoot := dict "runAsUser" 0 "runAsNonRoot" false }}
          args:
            - agent
            - --prepare-state
            - --state-dir=/var/lib/cgsight
            {{- if or .Values.state.relabel (include "cgsight.onOpenShift" .) }}
            {{- $_ = set $asRoot "seLinuxOptions" (dict "type" "spc_t") }}
            - --state-label=system_u:object_r:container_file_t:s0
            {{- end }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- include "cgsight.changed" (list (include "cgsight.containerSecurity" . | fromYaml) $asRoot) | nindent 12 }}
          volumeMounts:
            - {name: state, mountPath: /var/lib/cgsight}
      {{- end }}
      containers:
        - name: cgsight
          image: {{ include "cgsight.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - agent
            - --require-pods
            {{- with .Values.agent }}
            - --listen={{ .listenHost }}:9753
            - --interval={{ .interval }}
            - --cpu-budget={{ .cpuBudget }}
            - --log-level={{ .logLevel }}
            - --metrics={{ .metrics }}
            {{- with include "cgsight.enabledMetrics" $ }}
            - --enable-metrics={{ . }}
            {{- end }}
            {{- with .disableMetrics }}
            - --disable-metrics={{ join "," . }}
            {{- end }}
            {{- if not .landlock }}
            - --no-landlock
            {{- end }}
            {{- end }}
            {{- if not .Values.api.enabled }}
            - --no-api
            {{- end }}
            {{- if .Values.state.enabled }}
            - --state-dir=/var/lib/cgsight
            - --state-size={{ .Values.state.size }}
            {{- end }}
            {{- if gt (include "cgsight.milliseconds" .Values.podMonitor.interval | int) 70000 }}
            - --long-peaks
            {{- end }}
            {{- if .Values.events.enabled }}
            - --events
            {{- end }}
            {{- if .Values.cadvisorNames.enabled }}
            - --cadvisor-names
            {{- end }}
            {{- if .Values.tls.secretName }}
            - --tls-cert-file=/etc/cgsight/tls/tls.crt
            - --tls-key-file=/etc/cgsight/tls/tls.key
            {{- end }}
            {{- if .Values.bearerToken.secretName }}
            - --bearer-token-file=/etc/cgsight/token/token
            {{- else if $mountsToken }}
            - --metrics-token-file=/etc/cgsight/token/token
            {{- else if $token }}
            - --metrics-token-secret={{ $token.namespace }}/{{ $token.name }}
            {{- else }}
            - --local-api
            {{- end }}
            {{- range .Values.agent.extraArgs }}
            - {{ quote . }}
            {{- end }}
          # Variables, not flags, so that `kubectl exec … -- cgsight doctor` has them too.
          env:
            - name: CGSIGHT_CGROUP_ROOT
              value: /host/cgroup
            - name: CGSIGHT_NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            {{- with .Values.agent.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: metrics
              containerPort: 9753
              {{- with .Values.hostPort }}
              hostPort: {{ . }}
              {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics, scheme: {{ $scheme }}}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            {{- include "cgsight.containerSecurity" . | nindent 12 }}
          volumeMounts:
            - {name: cgroup, mountPath: /host/cgroup, readOnly: true}
            {{- if .Values.state.enabled }}
            - {name: state, mountPath: /var/lib/cgsight}
            {{- end }}
            {{- if .Values.tls.secretName }}
            - {name: tls, mountPath: /etc/cgsight/tls, readOnly: true}
            {{- end }}
            {{- if $mountsToken }}
            - {name: token, mountPath: /etc/cgsight/token, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: cgroup
          hostPath:
            path: {{ quote .Values.hostCgroupPath }}
            type: Directory
        {{- if .Values.state.enabled }}
        - name: state
          {{- with .Values.state.hostPath }}
          hostPath:
            path: {{ quote . }}
            type: DirectoryOrCreate
          {{- else }}
          # No sizeLimit: the agent keeps to its size, and the kubelet's way to enforce one is to evict.
          emptyDir: {}
          {{- end }}
        {{- end }}
        {{- with .Values.tls.secretName }}
        - name: tls
          secret:
            secretName: {{ quote . }}
            defaultMode: 288 # 0440
        {{- end }}
        {{- if $mountsToken }}
        - name: token
          secret:
            secretName: {{ quote $token.name }}
            defaultMode: 288 # 0440
            items:
              - {key: {{ quote $token.key }}, path: token}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
