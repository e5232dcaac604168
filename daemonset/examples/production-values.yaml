# For a shared cluster with kube-prometheus-stack in the namespace `monitoring`.
#   helm upgrade --install cgsight daemonset/chart -n cgsight --create-namespace -f production-values.yaml
image:
  repository: registry.example/platform/cgsight

# On-call can run the commands.
access:
  enabled: true
  subjects: [{kind: Group, name: on-call}]

# Kills show in `kubectl describe pod`.
events:
  enabled: true

podMonitor:
  enabled: true
  labels: {release: kube-prometheus-stack}

prometheusRule:
  enabled: true
  labels: {release: kube-prometheus-stack}
  alertLabels: {team: platform}
  excludeNamespaces: ["ci-.*"]
  runbookUrl: https://docs.example/cgsight/alerts

# Only Prometheus can connect. Probes and port-forwards do not pass through the policy.
networkPolicy:
  ingressFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}

report:
  enabled: true
  prometheus: http://prometheus-operated.monitoring:9090
