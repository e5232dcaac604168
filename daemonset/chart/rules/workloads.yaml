# One series for each container name of a workload, over all of its pods.
groups:
  - name: cgsight-by-workload
    rules:
      - record: workload_container:cgsight_cpu_usage_seconds:rate5m
        expr: |
          sum by (cluster, namespace, workload_type, workload, container) (
            rate(cgsight_container_cpu_usage_seconds_total[5m])
            * on (node, uid) group_left (workload_type, workload) topk by (node, uid) (1, cgsight_pod_info{workload!=""})
          )
      - record: workload_container:cgsight_cpu_held_seconds:rate5m
        expr: |
          sum by (cluster, namespace, workload_type, workload, container) (
            rate(cgsight_container_cpu_held_seconds_total[5m])
            * on (node, uid) group_left (workload_type, workload) topk by (node, uid) (1, cgsight_pod_info{workload!=""})
          )
      - record: workload_container:cgsight_cpu_periods:rate5m
        expr: |
          sum by (cluster, namespace, workload_type, workload, container) (
            rate(cgsight_container_cpu_periods_total[5m])
            * on (node, uid) group_left (workload_type, workload) topk by (node, uid) (1, cgsight_pod_info{workload!=""})
          )
      - record: workload_container:cgsight_cpu_throttled_periods:rate5m
        expr: |
          sum by (cluster, namespace, workload_type, workload, container) (
            rate(cgsight_container_cpu_throttled_periods_total[5m])
            * on (node, uid) group_left (workload_type, workload) topk by (node, uid) (1, cgsight_pod_info{workload!=""})
          )
      - record: workload_container:cgsight_cpu_throttled_per_period:ratio_rate5m
        expr: workload_container:cgsight_cpu_throttled_periods:rate5m / (workload_container:cgsight_cpu_periods:rate5m > 0)
      - record: workload_container:cgsight_cpu_demand_cores:max
        expr: |
          max by (cluster, namespace, workload_type, workload, container) (
            cgsight_container_cpu_demand_cores
            * on (node, uid) group_left (workload_type, workload) topk by (node, uid) (1, cgsight_pod_info{workload!=""})
          )
      - record: workload_container:cgsight_cpu_burst_limit_cores:max
        expr: |
          max by (cluster, namespace, workload_type, workload, container) (
            cgsight_container_cpu_burst_limit_cores
            * on (node, uid) group_left (workload_type, workload) topk by (node, uid) (1, cgsight_pod_info{workload!=""})
          )
      - record: workload_container:cgsight_cpu_stalled_share:max_rate5m
        expr: |
          max by (cluster, namespace, workload_type, workload, container) (
            rate(cgsight_container_cpu_stalled_seconds_total[5m])
            * on (node, uid) group_left (workload_type, workload) topk by (node, uid) (1, cgsight_pod_info{workload!=""})
          )
      - record: workload_container:cgsight_memory_working_set_bytes:sum
        expr: |
          sum by (cluster, namespace, workload_type, workload, container) (
            cgsight_container_memory_working_set_bytes
            * on (node, uid) group_left (workload_type, workload) topk by (node, uid) (1, cgsight_pod_info{workload!=""})
          )
      - record: workload_container:cgsight_memory_working_set_peak_bytes:max
        expr: |
          max by (cluster, namespace, workload_type, workload, container) (
            cgsight_container_memory_working_set_peak_bytes
            * on (node, uid) group_left (workload_type, workload) topk by (node, uid) (1, cgsight_pod_info{workload!=""})
          )
      - record: workload_container:cgsight_memory_peak_per_limit:max_ratio
        expr: |
          max by (cluster, namespace, workload_type, workload, container) (
            cgsight_container_memory_working_set_peak_bytes / cgsight_container_memory_max_bytes
            * on (node, uid) group_left (workload_type, workload) topk by (node, uid) (1, cgsight_pod_info{workload!=""})
          )
