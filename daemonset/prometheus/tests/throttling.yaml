# The shipped rule and the classic one on the same series. docs/internals/deployment.md has the results as a table.
rule_files: [../../chart/rules/cpu.yaml, classic/rule.yaml]
evaluation_interval: 30s
tests:
  - name: always busy and always throttled
    interval: 30s
    input_series:
      - series: cgsight_container_cpu_periods_total{node="n1", uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0+300x60
      - series: cgsight_container_cpu_throttled_periods_total{node="n1", uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0+300x60
      - series: cgsight_container_cpu_stalled_seconds_total{node="n1", uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0+15x60
      - series: cgsight_container_cpu_throttle_harm{node="n1", uid="u", namespace="shop", pod="web-1", container="app"}
        values: 2x60
    promql_expr_test:
      - eval_time: 2m
        expr: group by (alertname) (ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"})
        exp_samples: []
      - eval_time: 2m30s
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
          - exp_labels: {severity: warning, node: n1, uid: u, namespace: shop, pod: web-1, container: app}
            exp_annotations:
              summary: A container's work is slowed by its CPU limit.
              description: 'app in shop/web-1 on n1 is stalled by a CPU quota for 50% of the time. Run: cgsight explain -n shop web-1'

  - name: busy for an hour, then throttled
    interval: 30s
    input_series:
      - series: cgsight_container_cpu_periods_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0+300x140
      - series: cgsight_container_cpu_throttled_periods_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0x120 300+300x20
      - series: cgsight_container_cpu_stalled_seconds_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0x120 15+15x20
      - series: cgsight_container_cpu_throttle_harm{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0x120 2x20
    promql_expr_test:
      - eval_time: 62m
        expr: group by (alertname) (ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"})
        exp_samples: []
      - eval_time: 62m30s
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
      - series: cgsight_container_cpu_stalled_seconds_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0+15x20 300x60
      - series: cgsight_container_cpu_throttle_harm{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 2x22 0x58
    promql_expr_test:
      - eval_time: 40m
        expr: group by (alertname) (last_over_time(ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"}[2h]))
        exp_samples:
          - {labels: '{alertname="CgsightCPUThrottled"}', value: 1}
      - eval_time: 10m30s
        expr: group by (alertname) (ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"})
        exp_samples: []

  - name: held by the pod's quota alone, beside an idle sidecar
    interval: 30s
    input_series:
      - series: cgsight_container_cpu_periods_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0x60
      - series: cgsight_container_cpu_throttled_periods_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0x60
      - series: cgsight_container_cpu_stalled_seconds_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0+15x60
      - series: cgsight_pod_cpu_periods_total{uid="u", namespace="shop", pod="web-1"}
        values: 0+300x60
      - series: cgsight_pod_cpu_throttled_periods_total{uid="u", namespace="shop", pod="web-1"}
        values: 0+300x60
      - series: cgsight_container_cpu_stalled_seconds_total{uid="u", namespace="shop", pod="web-1", container="proxy"}
        values: 0+0.06x60
      - series: cgsight_container_cpu_throttle_harm{uid="u", namespace="shop", pod="web-1", container="proxy"}
        values: 0x60
      - series: cgsight_container_cpu_throttle_harm{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 2x60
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
      - series: cgsight_container_cpu_stalled_seconds_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0+0.0015x60
      - series: cgsight_container_cpu_throttle_harm{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0x60
    promql_expr_test:
      - eval_time: 30m
        expr: group by (alertname) (last_over_time(ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"}[2h]))
        exp_samples:
          - {labels: '{alertname="Classic"}', value: 1}

  - name: a chore of 20m, in a short burst every five seconds
    interval: 30s
    input_series:
      - series: cgsight_container_cpu_periods_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0+40x60
      - series: cgsight_container_cpu_throttled_periods_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0+28x60
      - series: cgsight_container_cpu_stalled_seconds_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0+4x60
      - series: cgsight_container_cpu_throttle_harm{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 2x60
      - series: cgsight_container_cpu_usage_seconds_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0+0.6x60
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
      - series: cgsight_container_cpu_stalled_seconds_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0+0.12x60
      - series: cgsight_container_cpu_throttle_harm{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0x60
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
      - series: cgsight_container_cpu_stalled_seconds_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 50000x20 0 15 30 45x37
      - series: cgsight_container_cpu_throttle_harm{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0x21 2x5 0x33
    promql_expr_test:
      - eval_time: 30m
        expr: group by (alertname) (last_over_time(ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"}[2h]))
        exp_samples: []

  - name: a thread pool whose p99 is five times what it could be, in a sixth of its periods
    interval: 30s
    input_series:
      - series: cgsight_container_cpu_periods_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0+300x60
      - series: cgsight_container_cpu_throttled_periods_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0+50x60
      - series: cgsight_container_cpu_stalled_seconds_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0+1.2x60
      - series: cgsight_container_cpu_throttle_harm{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 2x60
    promql_expr_test:
      - eval_time: 30m
        expr: group by (alertname) (last_over_time(ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"}[2h]))
        exp_samples:
          - {labels: '{alertname="CgsightCPUThrottled"}', value: 1}

  - name: long requests that take a little longer, in a third of the periods
    interval: 30s
    input_series:
      - series: cgsight_container_cpu_periods_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0+300x60
      - series: cgsight_container_cpu_throttled_periods_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0+100x60
      - series: cgsight_container_cpu_stalled_seconds_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0+1.5x60
      - series: cgsight_container_cpu_throttle_harm{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 1x60
    promql_expr_test:
      - eval_time: 30m
        expr: group by (alertname) (last_over_time(ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"}[2h]))
        exp_samples:
          - {labels: '{alertname="Classic"}', value: 1}

  - name: idle
    interval: 30s
    input_series:
      - series: cgsight_container_cpu_periods_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 853x60
      - series: cgsight_container_cpu_throttled_periods_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 853x60
      - series: cgsight_container_cpu_stalled_seconds_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 40x60
      - series: cgsight_container_cpu_throttle_harm{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0x60
    promql_expr_test:
      - eval_time: 30m
        expr: group by (alertname) (last_over_time(ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"}[2h]))
        exp_samples: []
