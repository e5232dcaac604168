{{- $scheme := ternary "HTTP" "HTTPS" (empty .Values.tls.secretName) -}}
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
        {{- merge (include "cgsight.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- /* The command line reads this one before it connects. */}}
        {{- merge (dict "cgsight/scheme" (lower $scheme)) .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "cgsight.name" . }}
      automountServiceAccountToken: {{ .Values.api.enabled }}
      # A Service called cgsight would otherwise add CGSIGHT_* variables of its own.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      {{- range $field := list "priorityClassName" "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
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
            {{- with .enableMetrics }}
            - --enable-metrics={{ join "," . }}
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
            {{- if .Values.cadvisorNames.enabled }}
            - --cadvisor-names
            {{- end }}
            {{- if .Values.tls.secretName }}
            - --tls-cert-file=/etc/cgsight/tls/tls.crt
            - --tls-key-file=/etc/cgsight/tls/tls.key
            {{- end }}
            {{- if .Values.bearerToken.secretName }}
            - --bearer-token-file=/etc/cgsight/token/token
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
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: cgroup, mountPath: /host/cgroup, readOnly: true}
            {{- if .Values.tls.secretName }}
            - {name: tls, mountPath: /etc/cgsight/tls, readOnly: true}
            {{- end }}
            {{- if .Values.bearerToken.secretName }}
            - {name: token, mountPath: /etc/cgsight/token, readOnly: true}
            {{- end }}
      volumes:
        - name: cgroup
          hostPath:
            path: {{ quote .Values.hostCgroupPath }}
            type: Directory
        {{- with .Values.tls.secretName }}
        - name: tls
          secret:
            secretName: {{ quote . }}
            defaultMode: 288 # 0440
        {{- end }}
        {{- with .Values.bearerToken.secretName }}
        - name: token
          secret:
            secretName: {{ quote . }}
            defaultMode: 288 # 0440
            items:
              - {key: {{ quote $.Values.bearerToken.key }}, path: token}
        {{- end }}
