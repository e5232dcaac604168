# For the job that scrapes the kubelet's /metrics/cadvisor, when the agent runs with --cadvisor-names.
# It drops the series that the agent now exports, and keeps the rest: network, pods and the node.
# With the Operator, add it to the kubelet ServiceMonitor's metricRelabelings, spelt `sourceLabels`.
metric_relabel_configs:
  - action: drop
    source_labels: [__name__, container]
    regex: container_(cpu_(usage_seconds|cfs_periods|cfs_throttled_periods)_total|memory_(working_set_bytes|rss|cache|swap)|fs_(reads|writes)(_bytes)?_total);.+
