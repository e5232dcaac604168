# For a Prometheus that runs in the cluster without the Operator. It must be allowed to list and watch pods.
scrape_configs:
  - job_name: cgsight # the rules and dashboards look for up{job="cgsight"}
    scrape_interval: 30s
    # Series carry the namespace, pod and container that they measure, not the agent's own.
    honor_labels: true
    # Copy the Secret cgsight-metrics-token to Prometheus's namespace, and mount it here (docs/install.md).
    authorization:
      credentials_file: /etc/cgsight/token
    kubernetes_sd_configs:
      - role: pod
        selectors:
          - role: pod
            label: app.kubernetes.io/name=cgsight
    relabel_configs:
      - action: keep
        source_labels: [__meta_kubernetes_pod_container_port_name]
        regex: metrics
      - source_labels: [__meta_kubernetes_pod_node_name]
        target_label: node
      # The pod's address would start every series afresh at each upgrade of the agent.
      - source_labels: [__meta_kubernetes_pod_node_name]
        target_label: instance
