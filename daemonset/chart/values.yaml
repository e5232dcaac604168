# The objects are called RELEASE-cgsight, or RELEASE if that holds "cgsight". These replace "cgsight", the whole name,
# and the release's namespace.
nameOverride: ""
fullnameOverride: ""
namespaceOverride: ""
# Put on every object. The labels go on the pods too.
commonLabels: {}
commonAnnotations: {}

image:
  # Takes the place of the repository's host, as for a mirror. global.imageRegistry wins over it.
  registry: ""
  # No image is published. Build one (docs/install.md) and name it here.
  repository: localhost/cgsight
  # Empty means the chart's appVersion.
  tag: ""
  # sha256:…, which wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
# global.imagePullSecrets are added to these.
imagePullSecrets: []

agent:
  interval: 100ms
  # minimal, default or full, with single families added or removed by suffix (docs/metrics.md).
  # Where the rules are installed, minimal also gets the families that they read.
  metrics: default
  enableMetrics: []
  disableMetrics: []
  # The cores that sampling may use before the agent slows itself down.
  cpuBudget: 0.1
  logLevel: info
  landlock: true
  # Both IPv6 and IPv4. 0.0.0.0 is IPv4 alone.
  listenHost: "[::]"
  extraArgs: []
  extraEnv: []

api:
  # false: no token and no RBAC. Series and alerts then carry the pod's uid but no names, and the
  # dashboards' panels that go by name stay empty.
  enabled: true
  # Also `get` on nodes, for the exact allocatable and eviction threshold.
  readNodes: true

state:
  # Keeps incidents and a day of history, for `--at` and across restarts (docs/history.md).
  enabled: true
  size: 256Mi
  # A directory of its own on each node, which outlasts upgrades and uninstalling. Empty means an emptyDir,
  # which each new pod starts afresh.
  hostPath: /var/lib/cgsight
  # An init container, as root with no capabilities, opens that directory to the agent. With false you must
  # make it yourself, owned by user 65532.
  prepare: true
  # It also labels the directory for containers, which nodes that enforce SELinux need. Always on for OpenShift.
  relabel: false

events:
  # Tell of OOM kills and episodes as Kubernetes Events. This adds create and patch on events.
  enabled: false

serviceAccount:
  create: true
  # Empty means the chart's name, or `default` if none is created.
  name: ""
  annotations: {}

rbac:
  # false leaves out the agent's ClusterRole. Its account then needs list and watch on pods, and get on nodes.
  create: true

access:
  # A Role that lets its holders reach the agents with `cgsight explain`, `top` and the other commands.
  # They then see the names and resource use of the pods of every namespace.
  enabled: false
  # Who gets it, such as {kind: Group, name: on-call}.
  subjects: []

tls:
  # A Secret with tls.crt and tls.key. The agent picks up a renewed one without a restart.
  secretName: ""
  # How the PodMonitor verifies it: the CA's key in that Secret, and a name in the certificate.
  caKey: ca.crt
  serverName: cgsight

metricsToken:
  # /metrics asks for a token, except through a port-forward. With false, any pod can read it.
  enabled: true
  # Empty means a Secret that the cluster fills, called RELEASE-metrics-token.
  secretName: ""
  key: token

bearerToken:
  # A Secret with one token for /metrics, the API and the page, through a port-forward too. With it, the API and
  # the page also answer on the pod's address. It takes the place of metricsToken.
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
  # Empty means the agents' namespace.
  namespace: ""
  # Up to 2m. The rules follow it, so set it too if you scrape by other means.
  interval: 30s
  scrapeTimeout: ""
  # 0 means no limit.
  sampleLimit: 0
  targetLimit: 0
  labelLimit: 0
  labelNameLengthLimit: 0
  labelValueLengthLimit: 0
  relabelings: []
  metricRelabelings: []

prometheusRule:
  enabled: auto
  labels: {}
  namespace: ""
  # Names of alerts to leave out.
  disabledAlerts: []
  # Added to every alert, for routing. A severity here leaves the critical alerts critical.
  alertLabels: {}
  # Regular expressions. Alerts on workloads fire only in `namespaces` (empty means all), and never in the others.
  namespaces: []
  excludeNamespaces: []
  # Changes to single alerts, each key optional:
  #   CgsightCPUThrottled: {threshold: 0.1, for: 10m, severity: info, labels: {}, namespaces: [], excludeNamespaces: []}
  alerts: {}
  # Where you publish docs/alerts.md. Each alert then gets a runbook_url to its section.
  runbookUrl: ""

googleManagedPrometheus:
  # A ClusterPodMonitoring and ClusterRules for GKE's managed collection, from podMonitor.interval and prometheusRule.
  enabled: false
  # Where its collectors run. They may read the Secrets of TLS and of the token.
  collectorNamespace: gmp-system

openshift:
  # A SecurityContextConstraints for the agent's account: true, false, or auto: if this is OpenShift.
  enabled: auto
  # Lets the platform's own Prometheus find the agents (docs/platforms.md).
  clusterMonitoring: false

dashboards:
  # ConfigMaps for Grafana's sidecar.
  enabled: true
  # Empty means the release's namespace.
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}

report:
  # A CronJob that writes `cgsight recommend -o markdown` to its log.
  enabled: false
  schedule: 0 6 * * 1
  # Such as http://prometheus-operated.monitoring:9090.
  prometheus: ""
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}

networkPolicy:
  enabled: true
  # NetworkPolicy peers that may reach the metrics port. Empty means any.
  ingressFrom: []
  # The agent may connect to these TCP ports and to DNS. Policies see the API server's own port, not its Service's.
  apiServerPorts: [443, 6443, 8443, 16443]

# No CPU limit: a throttled sampler would miss the ticks that it is there to take.
resources:
  requests:
    cpu: 100m
    memory: 80Mi
  limits:
    memory: 256Mi

# auto makes a class of the highest priority that preempts no pod. system-node-critical makes room on a full node.
priorityClassName: auto
tolerations:
  - operator: Exists
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
# Keeps off EKS Fargate and virtual-kubelet nodes, where a DaemonSet's pod stays Pending.
skipVirtualNodes: true
# Each key replaces the chart's own (docs/security.md), and null removes it.
podSecurityContext: {}
securityContext: {}
extraVolumes: []
extraVolumeMounts: []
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
