# Written by daemonset/generate from the chart. Change it with a kustomize overlay, not here.
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: "cgsight"
  labels:
    app.kubernetes.io/instance: cgsight
    app.kubernetes.io/name: cgsight
    app.kubernetes.io/version: 0.1.0
description: For cgsight's agents, which are evicted after workloads and preempt none.
# The highest that is not kept for the system.
value: 1000000000
preemptionPolicy: Never
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: "cgsight"
  namespace: "cgsight"
  labels:
    app.kubernetes.io/instance: cgsight
    app.kubernetes.io/name: cgsight
    app.kubernetes.io/version: 0.1.0
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: cgsight
      app.kubernetes.io/instance: "cgsight"
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - {port: 9753, protocol: TCP}
  egress:
    - ports:
        - {port: 443, protocol: TCP}
        - {port: 6443, protocol: TCP}
        - {port: 8443, protocol: TCP}
        - {port: 16443, protocol: TCP}
        # Some clusters give pods the API server's address as a name.
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
---
# An account with no rights, whose token the cluster makes. So the chart renders the same every time.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "cgsight-metrics-token"
  namespace: "cgsight"
  labels:
    app.kubernetes.io/instance: cgsight
    app.kubernetes.io/name: cgsight
    app.kubernetes.io/version: 0.1.0
automountServiceAccountToken: false
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "cgsight"
  namespace: "cgsight"
  labels:
    app.kubernetes.io/instance: cgsight
    app.kubernetes.io/name: cgsight
    app.kubernetes.io/version: 0.1.0
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
metadata:
  name: "cgsight-metrics-token"
  namespace: "cgsight"
  labels:
    app.kubernetes.io/instance: cgsight
    app.kubernetes.io/name: cgsight
    app.kubernetes.io/version: 0.1.0
  annotations:
    kubernetes.io/service-account.name: cgsight-metrics-token
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "cgsight"
  labels:
    app.kubernetes.io/instance: cgsight
    app.kubernetes.io/name: cgsight
    app.kubernetes.io/version: 0.1.0
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "cgsight"
  labels:
    app.kubernetes.io/instance: cgsight
    app.kubernetes.io/name: cgsight
    app.kubernetes.io/version: 0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "cgsight"
subjects:
  - kind: ServiceAccount
    name: "cgsight"
    namespace: "cgsight"
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: "cgsight"
  namespace: "cgsight"
  labels:
    app.kubernetes.io/instance: cgsight
    app.kubernetes.io/name: cgsight
    app.kubernetes.io/version: 0.1.0
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: cgsight
      app.kubernetes.io/instance: "cgsight"
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
    type: RollingUpdate
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: cgsight
        app.kubernetes.io/name: cgsight
        app.kubernetes.io/version: 0.1.0
        kuma.io/sidecar-injection: disabled
        sidecar.istio.io/inject: "false"
      annotations:
        cgsight/scheme: http
        consul.hashicorp.com/connect-inject: "false"
        linkerd.io/inject: disabled
    spec:
      serviceAccountName: "cgsight"
      automountServiceAccountToken: true
      # A Service called cgsight would otherwise add CGSIGHT_* variables of its own.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: eks.amazonaws.com/compute-type
                operator: NotIn
                values:
                - fargate
              - key: type
                operator: NotIn
                values:
                - virtual-kubelet
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: cgsight
      tolerations:
      - operator: Exists
      securityContext:
        fsGroup: 65532
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seLinuxOptions:
          level: s0:c753,c975
        seccompProfile:
          type: RuntimeDefault
      # The kubelet makes the directory for root. As its owner, this opens it to the agent's group.
      initContainers:
        - name: prepare-state
          image: "localhost/cgsight:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - agent
            - --prepare-state
            - --state-dir=/var/lib/cgsight
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 100m
              memory: 80Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
            runAsNonRoot: false
            runAsUser: 0
          volumeMounts:
            - {name: state, mountPath: /var/lib/cgsight}
      containers:
        - name: cgsight
          image: "localhost/cgsight:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - agent
            - --require-pods
            - --listen=[::]:9753
            - --interval=100ms
            - --cpu-budget=0.1
            - --log-level=info
            - --metrics=default
            - --state-dir=/var/lib/cgsight
            - --state-size=256Mi
            - --metrics-token-file=/etc/cgsight/token/token
          # Variables, not flags, so that `kubectl exec … -- cgsight doctor` has them too.
          env:
            - name: CGSIGHT_CGROUP_ROOT
              value: /host/cgroup
            - name: CGSIGHT_NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          ports:
            - name: metrics
              containerPort: 9753
          livenessProbe:
            httpGet: {path: /healthz, port: metrics, scheme: HTTP}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics, scheme: HTTP}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 100m
              memory: 80Mi
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: cgroup, mountPath: /host/cgroup, readOnly: true}
            - {name: state, mountPath: /var/lib/cgsight}
            - {name: token, mountPath: /etc/cgsight/token, readOnly: true}
      volumes:
        - name: cgroup
          hostPath:
            path: "/sys/fs/cgroup"
            type: Directory
        - name: state
          hostPath:
            path: "/var/lib/cgsight"
            type: DirectoryOrCreate
        - name: token
          secret:
            secretName: "cgsight-metrics-token"
            defaultMode: 288 # 0440
            items:
              - {key: "token", path: token}
