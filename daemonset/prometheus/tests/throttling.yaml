# The shipped rule and the classic one on the same series. docs/alerts.md has the results as a table.
rule_files: [../../chart/rules/cpu.yaml, classic/rule.yaml]
evaluation_interval: 30s
tests:
  - name: always busy and always throttled
    interval: 30s
    input_series:
      - series: cgsight_container_cpu_periods_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0+300x60
      - series: cgsight_container_cpu_throttled_periods_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0+300x60
      - series: cgsight_container_cpu_held_seconds_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0+15x60
    promql_expr_test:
      - eval_time: 3m
        expr: group by (alertname) (ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"})
        exp_samples: []
      - eval_time: 3m30s
        expr: group by (alertname) (ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"})
        exp_samples:
          - {labels: '{alertname="CgsightCPUThrottled"}', value: 1}
      - eval_time: 15m
        expr: group by (alertname) (ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"})
        exp_samples:
          - {labels: '{alertname="CgsightCPUThrottled"}', value: 1}
      - eval_time: 15m30s
        expr: group by (alertname) (ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"})
        exp_samples:
          - {labels: '{alertname="CgsightCPUThrottled"}', value: 1}
          - {labels: '{alertname="Classic"}', value: 1}
    alert_rule_test:
      - eval_time: 5m
        alertname: CgsightCPUThrottled
        exp_alerts:
          - exp_labels: {severity: warning, uid: u, namespace: shop, pod: web-1, container: app}
            exp_annotations:
              summary: A busy container is held back by its CPU limit.
              description: app in shop/web-1 waits 0.50 s of every second for CPU quota.

  - name: busy for an hour, then throttled
    interval: 30s
    input_series:
      - series: cgsight_container_cpu_periods_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0+300x140
      - series: cgsight_container_cpu_throttled_periods_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0x120 300+300x20
      - series: cgsight_container_cpu_held_seconds_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0x120 15+15x20
    promql_expr_test:
      - eval_time: 62m30s
        expr: group by (alertname) (ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"})
        exp_samples: []
      - eval_time: 63m
        expr: group by (alertname) (ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"})
        exp_samples:
          - {labels: '{alertname="CgsightCPUThrottled"}', value: 1}

  - name: throttled for ten minutes
    interval: 30s
    input_series:
      - series: cgsight_container_cpu_periods_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0+300x80
      - series: cgsight_container_cpu_throttled_periods_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0+300x20 6000x60
      - series: cgsight_container_cpu_held_seconds_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0+15x20 300x60
    promql_expr_test:
      - eval_time: 40m
        expr: group by (alertname) (last_over_time(ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"}[2h]))
        exp_samples:
          - {labels: '{alertname="CgsightCPUThrottled"}', value: 1}
      - eval_time: 10m30s
        expr: group by (alertname) (ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"})
        exp_samples: []

  - name: held by the pod's quota alone, beside an idle sidecar that an old kernel charges with the same time
    interval: 30s
    input_series:
      - series: cgsight_container_cpu_periods_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0x60
      - series: cgsight_container_cpu_throttled_periods_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0x60
      - series: cgsight_container_cpu_held_seconds_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0+15x60
      - series: cgsight_pod_cpu_periods_total{uid="u", namespace="shop", pod="web-1"}
        values: 0+300x60
      - series: cgsight_pod_cpu_throttled_periods_total{uid="u", namespace="shop", pod="web-1"}
        values: 0+300x60
      - series: cgsight_container_cpu_demand_cores{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 1x60
      - series: cgsight_container_cpu_usage_seconds_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0+15x60
      - series: cgsight_container_cpu_held_seconds_total{uid="u", namespace="shop", pod="web-1", container="proxy"}
        values: 0+15x60
      - series: cgsight_container_cpu_demand_cores{uid="u", namespace="shop", pod="web-1", container="proxy"}
        values: 0.004x60
      - series: cgsight_container_cpu_usage_seconds_total{uid="u", namespace="shop", pod="web-1", container="proxy"}
        values: 0+0.06x60
    promql_expr_test:
      - eval_time: 30m
        expr: group by (alertname, container) (last_over_time(ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"}[2h]))
        exp_samples:
          - {labels: '{alertname="CgsightCPUThrottled", container="app"}', value: 1}

  - name: a nearly idle sidecar, throttled in one of its two periods a minute
    interval: 30s
    input_series:
      - series: cgsight_container_cpu_periods_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0+1x60
      - series: cgsight_container_cpu_throttled_periods_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0+0.5x60
      - series: cgsight_container_cpu_held_seconds_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0+0.0015x60
    promql_expr_test:
      - eval_time: 30m
        expr: group by (alertname) (last_over_time(ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"}[2h]))
        exp_samples:
          - {labels: '{alertname="Classic"}', value: 1}

  - name: a short burst every five seconds
    interval: 30s
    input_series:
      - series: cgsight_container_cpu_periods_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0+40x60
      - series: cgsight_container_cpu_throttled_periods_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0+28x60
      - series: cgsight_container_cpu_held_seconds_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0+4x60
    promql_expr_test:
      - eval_time: 30m
        expr: group by (alertname) (last_over_time(ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"}[2h]))
        exp_samples:
          - {labels: '{alertname="Classic"}', value: 1}

  - name: busy, and often throttled for a millisecond
    interval: 30s
    input_series:
      - series: cgsight_container_cpu_periods_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0+300x60
      - series: cgsight_container_cpu_throttled_periods_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0+120x60
      - series: cgsight_container_cpu_held_seconds_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0+0.12x60
    promql_expr_test:
      - eval_time: 30m
        expr: group by (alertname) (last_over_time(ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"}[2h]))
        exp_samples:
          - {labels: '{alertname="Classic"}', value: 1}

  - name: a restart, with 90 seconds of throttled start-up
    interval: 30s
    input_series:
      - series: cgsight_container_cpu_periods_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 900000+300x20 0+300x40
      - series: cgsight_container_cpu_throttled_periods_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 400000x20 0 300 600 900x37
      - series: cgsight_container_cpu_held_seconds_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 50000x20 0 15 30 45x37
    promql_expr_test:
      - eval_time: 30m
        expr: group by (alertname) (last_over_time(ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"}[2h]))
        exp_samples: []

  - name: idle
    interval: 30s
    input_series:
      - series: cgsight_container_cpu_periods_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 853x60
      - series: cgsight_container_cpu_throttled_periods_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 853x60
      - series: cgsight_container_cpu_held_seconds_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 40x60
    promql_expr_test:
      - eval_time: 30m
        expr: group by (alertname) (last_over_time(ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"}[2h]))
        exp_samples: []
