# For the OpenTelemetry Collector's contrib distribution, as a DaemonSet. Its pods need:
# - K8S_NODE_NAME, from spec.nodeName, and the right to list and watch pods;
# - the node's /var/log/pods, read-only;
# - a copy of the Secret cgsight-metrics-token at /etc/cgsight (docs/install.md).
receivers:
  prometheus/cgsight:
    config:
      scrape_configs:
        - job_name: cgsight
          scrape_interval: 30s
          # Series carry the namespace, pod and container that they measure, not the agent's own.
          honor_labels: true
          authorization:
            credentials_file: /etc/cgsight/token
          kubernetes_sd_configs:
            - role: pod
              selectors:
                - role: pod
                  label: app.kubernetes.io/name=cgsight
                  field: spec.nodeName=${env:K8S_NODE_NAME}
          relabel_configs:
            - action: keep
              source_labels: [__meta_kubernetes_pod_container_port_name]
              regex: metrics
            - source_labels: [__meta_kubernetes_pod_node_name]
              target_label: node
            - source_labels: [__meta_kubernetes_pod_node_name]
              target_label: instance

  filelog/cgsight:
    include: [/var/log/pods/cgsight_cgsight-*/cgsight/*.log]
    include_file_path: true
    operators:
      # Without the agent's own pod, which is not what an incident is about.
      - type: container
        add_metadata_from_filepath: false
      # Incidents are on stdout, and the agent's log on stderr.
      - type: filter
        expr: attributes["log.iostream"] != "stdout"
      - type: json_parser
        parse_to: body
        timestamp: {parse_from: body.start, layout_type: gotime, layout: "2006-01-02T15:04:05.999999999Z07:00"}

# Keep k8sattributes out of these pipelines: it would name the agent's pod on every workload's series.
processors:
  batch: {}

exporters:
  otlphttp:
    endpoint: https://otlp.example

service:
  pipelines:
    metrics/cgsight: {receivers: [prometheus/cgsight], processors: [batch], exporters: [otlphttp]}
    logs/cgsight: {receivers: [filelog/cgsight], processors: [batch], exporters: [otlphttp]}
