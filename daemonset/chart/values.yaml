image:
  # No image is published. Build one (docs/install.md) and name it here.
  repository: localhost/cgsight
  # Empty means the chart's appVersion.
  tag: ""
  # sha256:…, which wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

agent:
  interval: 100ms
  # minimal, default or full, with single families added or removed by suffix (docs/metrics.md).
  metrics: default
  enableMetrics: []
  disableMetrics: []
  # The cores that sampling may use before the agent slows itself down.
  cpuBudget: 0.1
  logLevel: info
  landlock: true
  # "[::]" on a cluster whose pods have IPv6 addresses.
  listenHost: 0.0.0.0
  extraArgs: []
  extraEnv: []

api:
  # false: no token and no RBAC. Series and alerts then carry the pod's uid but no names, and the
  # dashboards' panels that go by name stay empty.
  enabled: true
  # Also `get` on nodes, for the exact allocatable and eviction threshold.
  readNodes: true

tls:
  # A Secret with tls.crt and tls.key. The agent picks up a renewed one without a restart.
  secretName: ""
  # How the PodMonitor verifies it: the CA's key in that Secret, and a name in the certificate.
  caKey: ca.crt
  serverName: cgsight

bearerToken:
  # A Secret with the token that /metrics and /api then ask for.
  secretName: ""
  key: token

cadvisorNames:
  # Also export cAdvisor's names. Drop the kubelet's copies first: two sources double what an HPA sees.
  enabled: false
  # What the PodMonitor puts on those series, so that kube-prometheus's rules and dashboards select them.
  labels:
    job: kubelet
    metrics_path: /metrics/cadvisor

podMonitor:
  # true, false, or auto: if the Prometheus Operator is installed.
  enabled: auto
  # What your Prometheus selects by, such as `release: kube-prometheus-stack`.
  labels: {}
  interval: 30s
  relabelings: []
  metricRelabelings: []

prometheusRule:
  enabled: auto
  labels: {}
  # Names of alerts to leave out.
  disabledAlerts: []
  # Added to every alert, for routing.
  alertLabels: {}
  # Where you publish docs/alerts.md. Each alert then gets a runbook_url to its section.
  runbookUrl: ""

dashboards:
  # ConfigMaps for Grafana's sidecar.
  enabled: true
  # Empty means the release's namespace.
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}

networkPolicy:
  enabled: true
  # NetworkPolicy peers that may reach the metrics port. Empty means any.
  ingressFrom: []
  # The agent may connect to these TCP ports and to DNS. Policies see the API server's own port, not its Service's.
  apiServerPorts: [443, 6443, 8443, 16443]

# No CPU limit: a throttled sampler would miss the ticks that it is there to take.
resources:
  requests:
    cpu: 30m
    memory: 48Mi
  limits:
    memory: 256Mi

# The agent has to outlive the memory shortage that it reports.
priorityClassName: system-node-critical
tolerations:
  - operator: Exists
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
podLabels: {}
podAnnotations: {}
# A port on the node for the metrics, for scrapers outside the pod network. 0 means none.
hostPort: 0
# Where the node mounts cgroup2.
hostCgroupPath: /sys/fs/cgroup
updateStrategy:
  type: RollingUpdate
  rollingUpdate:
    maxUnavailable: 10%
