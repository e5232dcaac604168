# The recording rules, on two replicas of which one is throttled.
rule_files: [../../chart/rules/workloads.yaml]
evaluation_interval: 30s
tests:
  - name: two replicas
    interval: 30s
    input_series:
      - series: cgsight_pod_info{uid="a", workload="web", workload_type="Deployment"}
        values: 1x12
      - series: cgsight_container_cpu_usage_seconds_total{uid="a", namespace="shop", container="app"}
        values: 0+15x12
      - series: cgsight_container_cpu_held_seconds_total{uid="a", namespace="shop", container="app"}
        values: 0+15x12
      - series: cgsight_container_cpu_periods_total{uid="a", namespace="shop", container="app"}
        values: 0+300x12
      - series: cgsight_container_cpu_throttled_periods_total{uid="a", namespace="shop", container="app"}
        values: 0+300x12
      - series: cgsight_container_cpu_burst_limit_cores{uid="a", namespace="shop", container="app"}
        values: 1.1x12
      - series: cgsight_container_cpu_stalled_seconds_total{uid="a", namespace="shop", container="app"}
        values: 0+15x12
      - series: cgsight_container_cpu_demand_cores{uid="a", namespace="shop", container="app"}
        values: 1x12
      - series: cgsight_container_memory_working_set_bytes{uid="a", namespace="shop", container="app"}
        values: 100x12
      - series: cgsight_container_memory_working_set_peak_bytes{uid="a", namespace="shop", container="app"}
        values: 750x12
      - series: cgsight_container_memory_max_bytes{uid="a", namespace="shop", container="app"}
        values: 1000x12
      - series: cgsight_pod_info{uid="b", workload="web", workload_type="Deployment"}
        values: 1x12
      - series: cgsight_container_cpu_usage_seconds_total{uid="b", namespace="shop", container="app"}
        values: 0+7.5x12
      - series: cgsight_container_cpu_held_seconds_total{uid="b", namespace="shop", container="app"}
        values: 0x12
      - series: cgsight_container_cpu_periods_total{uid="b", namespace="shop", container="app"}
        values: 0+300x12
      - series: cgsight_container_cpu_throttled_periods_total{uid="b", namespace="shop", container="app"}
        values: 0x12
      - series: cgsight_container_cpu_burst_limit_cores{uid="b", namespace="shop", container="app"}
        values: 0.4x12
      - series: cgsight_container_cpu_stalled_seconds_total{uid="b", namespace="shop", container="app"}
        values: 0+0x12
      - series: cgsight_container_cpu_demand_cores{uid="b", namespace="shop", container="app"}
        values: 0.25x12
      - series: cgsight_container_memory_working_set_bytes{uid="b", namespace="shop", container="app"}
        values: 100x12
      - series: cgsight_container_memory_working_set_peak_bytes{uid="b", namespace="shop", container="app"}
        values: 250x12
      - series: cgsight_container_memory_max_bytes{uid="b", namespace="shop", container="app"}
        values: 1000x12
    promql_expr_test:
      - eval_time: 6m
        expr: round(workload_container:cgsight_cpu_stalled_share:max_rate5m, 0.125)
        exp_samples:
          - {labels: '{namespace="shop", workload="web", workload_type="Deployment", container="app"}', value: 0.5}
      - eval_time: 6m
        expr: workload_container:cgsight_cpu_burst_limit_cores:max + 0
        exp_samples:
          - {labels: '{namespace="shop", workload="web", workload_type="Deployment", container="app"}', value: 1.1}
      - eval_time: 6m
        expr: round(workload_container:cgsight_cpu_usage_seconds:rate5m, 0.125)
        exp_samples:
          - {labels: '{namespace="shop", workload="web", workload_type="Deployment", container="app"}', value: 0.75}
      - eval_time: 6m
        expr: round(workload_container:cgsight_cpu_held_seconds:rate5m, 0.125)
        exp_samples:
          - {labels: '{namespace="shop", workload="web", workload_type="Deployment", container="app"}', value: 0.5}
      - eval_time: 6m
        expr: round(workload_container:cgsight_cpu_throttled_per_period:ratio_rate5m, 0.125)
        exp_samples:
          - {labels: '{namespace="shop", workload="web", workload_type="Deployment", container="app"}', value: 0.5}
      - eval_time: 6m
        expr: round(workload_container:cgsight_cpu_demand_cores:max, 0.125)
        exp_samples:
          - {labels: '{namespace="shop", workload="web", workload_type="Deployment", container="app"}', value: 1}
      - eval_time: 6m
        expr: round(workload_container:cgsight_memory_working_set_bytes:sum, 0.125)
        exp_samples:
          - {labels: '{namespace="shop", workload="web", workload_type="Deployment", container="app"}', value: 200}
      - eval_time: 6m
        expr: round(workload_container:cgsight_memory_working_set_peak_bytes:max, 0.125)
        exp_samples:
          - {labels: '{namespace="shop", workload="web", workload_type="Deployment", container="app"}', value: 750}
      - eval_time: 6m
        expr: round(workload_container:cgsight_memory_peak_per_limit:max_ratio, 0.125)
        exp_samples:
          - {labels: '{namespace="shop", workload="web", workload_type="Deployment", container="app"}', value: 0.75}
