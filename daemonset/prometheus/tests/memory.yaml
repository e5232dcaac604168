# Memory short of a kill: a container's limit, memory.high, and the node.
rule_files: [../../chart/rules/memory.yaml]
evaluation_interval: 30s
tests:
  - name: a peak near the limit every five minutes
    interval: 30s
    input_series:
      - series: cgsight_container_memory_unreclaimable_peak_bytes{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 950 950 100x7 950 950 100x7 950 950 100x7 950 950 100x7 950 950 100x7 950 950 100x7 950 950 100x7 950 950 100x7
      - series: cgsight_container_memory_max_bytes{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 1000x80
    promql_expr_test:
      - eval_time: 14m30s
        expr: group by (alertname) (ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"})
        exp_samples: []
      - eval_time: 15m
        expr: group by (alertname) (ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"})
        exp_samples:
          - {labels: '{alertname="CgsightMemoryNearLimit"}', value: 1}
    alert_rule_test:
      - eval_time: 20m
        alertname: CgsightMemoryNearLimit
        exp_alerts:
          - exp_labels: {severity: warning, uid: u, namespace: shop, pod: web-1, container: app}
            exp_annotations:
              summary: A container keeps coming close to its memory limit.
              description: "app in shop/web-1 peaks at 95% of its memory limit. Run: cgsight explain web-1 -n shop"

  - name: one peak near the limit
    interval: 30s
    input_series:
      - series: cgsight_container_memory_unreclaimable_peak_bytes{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 950 950 950 100x77
      - series: cgsight_container_memory_max_bytes{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 1000x80
    promql_expr_test:
      - eval_time: 40m
        expr: group by (alertname) (last_over_time(ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"}[2h]))
        exp_samples: []

  - name: at the limit with page cache that changes sides
    interval: 30s
    input_series:
      - series: cgsight_container_memory_working_set_peak_bytes{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 990x80
      - series: cgsight_container_memory_max_bytes{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 1000x80
      - series: cgsight_container_memory_active_file_bytes{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 670x9 0x9 670x9 0x9 670x9 0x9 670x9 0x9
      - series: cgsight_container_memory_unreclaimable_peak_bytes{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 330x80
    promql_expr_test:
      - eval_time: 40m
        expr: group by (alertname) (last_over_time(ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"}[2h]))
        exp_samples: []

  - name: stalled at memory.high
    interval: 30s
    input_series:
      - series: cgsight_container_memory_working_set_bytes{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 1010x40
      - series: cgsight_container_memory_high_bytes{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 1000x40
      - series: cgsight_container_memory_events_total{uid="u", namespace="shop", pod="web-1", container="app", event="high"}
        values: 0+60x40
      - series: cgsight_container_memory_pressure_seconds_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0+27x40
    promql_expr_test:
      - eval_time: 5m
        expr: group by (alertname) (ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"})
        exp_samples: []
      - eval_time: 6m
        expr: group by (alertname) (ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"})
        exp_samples:
          - {labels: '{alertname="CgsightStuckAtMemoryHigh"}', value: 1}
    alert_rule_test:
      - eval_time: 10m
        alertname: CgsightStuckAtMemoryHigh
        exp_alerts:
          - exp_labels: {severity: critical, uid: u, namespace: shop, pod: web-1, container: app}
            exp_annotations:
              summary: A container is stalled at memory.high, where the kernel slows it down but never kills it.
              description: "app in shop/web-1 is stalled at 101% of memory.high. Run: cgsight explain web-1 -n shop"

  - name: stalled at memory.high, with no pressure files
    interval: 30s
    input_series:
      - series: cgsight_container_memory_working_set_bytes{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 1010x40
      - series: cgsight_container_memory_high_bytes{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 1000x40
      - series: cgsight_container_memory_events_total{uid="u", namespace="shop", pod="web-1", container="app", event="high"}
        values: 0+60x40
    promql_expr_test:
      - eval_time: 6m
        expr: group by (alertname) (ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"})
        exp_samples:
          - {labels: '{alertname="CgsightStuckAtMemoryHigh"}', value: 1}

  - name: page cache streams through memory.high
    interval: 30s
    input_series:
      - series: cgsight_container_memory_working_set_bytes{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 200x40
      - series: cgsight_container_memory_high_bytes{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 1000x40
      - series: cgsight_container_memory_events_total{uid="u", namespace="shop", pod="web-1", container="app", event="high"}
        values: 0+600x40
    promql_expr_test:
      - eval_time: 20m
        expr: group by (alertname) (last_over_time(ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"}[2h]))
        exp_samples: []

  - name: at memory.high, where reclaim is cheap
    interval: 30s
    input_series:
      - series: cgsight_container_memory_working_set_bytes{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 990x40
      - series: cgsight_container_memory_high_bytes{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 1000x40
      - series: cgsight_container_memory_events_total{uid="u", namespace="shop", pod="web-1", container="app", event="high"}
        values: 0+60x40
      - series: cgsight_container_memory_pressure_seconds_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0+0.3x40
    promql_expr_test:
      - eval_time: 20m
        expr: group by (alertname) (last_over_time(ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"}[2h]))
        exp_samples: []

  - name: a node with 200 MiB of 16 GiB to spare
    interval: 30s
    input_series:
      - series: cgsight_node_memory_eviction_headroom_bytes{node="a"}
        values: 209715200x20
      - series: cgsight_node_memory_capacity_bytes{node="a"}
        values: 17179869184x20
    promql_expr_test:
      - eval_time: 1m30s
        expr: group by (alertname) (ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"})
        exp_samples: []
    alert_rule_test:
      - eval_time: 2m
        alertname: CgsightNodeNearEviction
        exp_alerts:
          - exp_labels: {severity: critical, node: a}
            exp_annotations:
              summary: The kubelet is about to evict pods for lack of memory.
              description: "a has 200MiB left above its eviction threshold. Run: cgsight node a"

  - name: a node with 10 GiB of 512 GiB to spare
    interval: 30s
    input_series:
      - series: cgsight_node_memory_eviction_headroom_bytes{node="a"}
        values: 10737418240x20
      - series: cgsight_node_memory_capacity_bytes{node="a"}
        values: 549755813888x20
    promql_expr_test:
      - eval_time: 10m
        expr: group by (alertname) (last_over_time(ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"}[2h]))
        exp_samples: []

  - name: a node that dips for a minute
    interval: 30s
    input_series:
      - series: cgsight_node_memory_eviction_headroom_bytes{node="a"}
        values: 4294967296 0 0 4294967296x17
      - series: cgsight_node_memory_capacity_bytes{node="a"}
        values: 17179869184x20
    promql_expr_test:
      - eval_time: 10m
        expr: group by (alertname) (last_over_time(ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"}[2h]))
        exp_samples: []

  - name: stalled at the pod's own memory.high
    interval: 30s
    input_series:
      - series: cgsight_pod_memory_working_set_bytes{node="a", uid="u", namespace="shop", pod="web-1"}
        values: 1000x40
      - series: cgsight_pod_memory_high_bytes{node="a", uid="u", namespace="shop", pod="web-1"}
        values: 1000x40
      - series: cgsight_pod_memory_events_total{node="a", uid="u", namespace="shop", pod="web-1", event="high"}
        values: 0+60x40
      - series: cgsight_container_memory_pressure_seconds_total{node="a", uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0+27x40
    alert_rule_test:
      - eval_time: 10m
        alertname: CgsightStuckAtMemoryHigh
        exp_alerts:
          - exp_labels: {severity: critical, node: a, uid: u, namespace: shop, pod: web-1}
            exp_annotations:
              summary: A container is stalled at memory.high, where the kernel slows it down but never kills it.
              description: "Every container in shop/web-1 on a is stalled at 100% of memory.high. Run: cgsight explain web-1 -n shop --node a"

  - name: an eviction pages for 10 minutes, and not again when the agent restarts
    interval: 30s
    input_series:
      - series: cgsight_pod_evicted_time_seconds{node="a", uid="u", namespace="shop", pod="web-1", reason="node-memory"}
        values: _x10 290x25 stale _x3 290x10
    alert_rule_test:
      - eval_time: 5m
        alertname: CgsightPodEvicted
        exp_alerts:
          - exp_labels: {severity: warning, node: a, uid: u, namespace: shop, pod: web-1, reason: node-memory}
            exp_annotations:
              summary: The kubelet evicted a pod.
              description: "shop/web-1 was evicted from a. Cause: node-memory. Run: cgsight explain web-1 -n shop --node a"
      - {eval_time: 15m, alertname: CgsightPodEvicted, exp_alerts: []}
      - {eval_time: 22m, alertname: CgsightPodEvicted, exp_alerts: []}

  - name: a leak that is an hour from the limit, and one that is a week from it
    interval: 30s
    input_series:
      - series: cgsight_container_memory_leak_time_to_limit_seconds{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 3720-30x10
      - series: cgsight_container_memory_leak_time_to_limit_seconds{uid="v", namespace="shop", pod="web-2", container="app"}
        values: 604800-30x10
    alert_rule_test:
      - eval_time: 30s
        alertname: CgsightMemoryLeak
        exp_alerts: []
      - eval_time: 2m
        alertname: CgsightMemoryLeak
        exp_alerts:
          - exp_labels: {severity: warning, uid: u, namespace: shop, pod: web-1, container: app}
            exp_annotations:
              summary: A container's memory keeps rising, and will reach its limit.
              description: "app in shop/web-1 reaches its memory limit in about 1h 0m 0s. Run: cgsight explain web-1 -n shop"

  - name: growth with no limit
    interval: 30s
    input_series:
      - {series: 'cgsight_node_memory_eviction_headroom_bytes{node="n"}', values: 3600x10}
      - {series: 'cgsight_container_memory_growth_bytes_per_second{node="n", namespace="shop", pod="leak", container="app"}', values: 1x10}
      - {series: 'cgsight_container_memory_growth_duration_seconds{node="n", namespace="shop", pod="leak", container="app"}', values: 600x10}
      - {series: 'cgsight_container_memory_working_set_bytes{node="n", namespace="shop", pod="leak", container="app"}', values: 1000x10}
      - {series: 'cgsight_container_memory_growth_bytes_per_second{node="n", namespace="shop", pod="brief", container="app"}', values: 10x10}
      - {series: 'cgsight_container_memory_growth_duration_seconds{node="n", namespace="shop", pod="brief", container="app"}', values: 120x10}
      - {series: 'cgsight_container_memory_working_set_bytes{node="n", namespace="shop", pod="brief", container="app"}', values: 1000x10}
      - {series: 'cgsight_container_memory_request_bytes{node="n", namespace="shop", pod="brief", container="app"}', values: 64x10}
      - {series: 'cgsight_container_memory_growth_bytes_per_second{node="n", namespace="shop", pod="slow", container="app"}', values: 0.1x10}
      - {series: 'cgsight_container_memory_growth_duration_seconds{node="n", namespace="shop", pod="slow", container="app"}', values: 600x10}
      - {series: 'cgsight_container_memory_working_set_bytes{node="n", namespace="shop", pod="slow", container="app"}', values: 1000x10}
      - {series: 'cgsight_container_memory_request_bytes{node="n", namespace="shop", pod="slow", container="app"}', values: 64x10}
      - {series: 'cgsight_container_memory_growth_bytes_per_second{node="n", namespace="shop", pod="requested", container="app"}', values: 1x10}
      - {series: 'cgsight_container_memory_growth_duration_seconds{node="n", namespace="shop", pod="requested", container="app"}', values: 600x10}
      - {series: 'cgsight_container_memory_working_set_bytes{node="n", namespace="shop", pod="requested", container="app"}', values: 1000x10}
      - {series: 'cgsight_container_memory_request_bytes{node="n", namespace="shop", pod="requested", container="app"}', values: 900x10}
    alert_rule_test:
      - eval_time: 3m
        alertname: CgsightMemoryGrowingWithoutLimit
        exp_alerts:
          - exp_labels: {severity: warning, node: "n", namespace: shop, pod: leak, container: app}
            exp_annotations:
              summary: A container with no memory limit keeps growing, and will fill its node.
              description: "app in shop/leak on n takes the node to its eviction threshold in about 1h 0m 0s. Run: cgsight explain leak -n shop --node n"
