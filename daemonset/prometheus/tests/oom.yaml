# OOM kills, above all those that increase() cannot see.
rule_files: [../../chart/rules/memory.yaml]
evaluation_interval: 30s
tests:
  - name: a first kill
    interval: 30s
    input_series:
      - series: cgsight_container_oom_incidents_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0x39 1x40
      - series: cgsight_pod_oom_incidents_total{uid="u", namespace="shop", pod="web-1"}
        values: 0x39 1x40
    promql_expr_test:
      - eval_time: 19m30s
        expr: group by (alertname) (ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"})
        exp_samples: []
      - eval_time: 20m
        expr: group by (alertname, container) (ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"})
        exp_samples:
          - {labels: '{alertname="CgsightOOMKilled", container="app"}', value: 1}
      - eval_time: 31m
        expr: group by (alertname) (ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"})
        exp_samples: []
    alert_rule_test:
      - eval_time: 20m
        alertname: CgsightOOMKilled
        exp_alerts:
          - exp_labels: {severity: warning, uid: u, namespace: shop, pod: web-1, container: app}
            exp_annotations:
              summary: The kernel killed a container's processes for lack of memory.
              description: "app in shop/web-1 had 1 OOM kill in 10 minutes. Run: cgsight explain web-1 -n shop"

  - name: a kill before the first scrape
    interval: 30s
    input_series:
      - series: cgsight_container_oom_incidents_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: _x40 1x40
      - series: cgsight_pod_oom_incidents_total{uid="u", namespace="shop", pod="web-1"}
        values: _x40 1x40
    promql_expr_test:
      - eval_time: 20m
        expr: group by (alertname, container) (ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"})
        exp_samples:
          - {labels: '{alertname="CgsightOOMKilled", container="app"}', value: 1}
      - eval_time: 29m
        expr: group by (alertname, container) (ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"})
        exp_samples:
          - {labels: '{alertname="CgsightOOMKilled", container="app"}', value: 1}
      - eval_time: 31m
        expr: group by (alertname) (ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"})
        exp_samples: []

  - name: a kill in a container that was never seen
    interval: 30s
    input_series:
      - series: cgsight_pod_oom_incidents_total{uid="u", namespace="shop", pod="web-1"}
        values: 0 0 2x10
    alert_rule_test:
      - eval_time: 2m
        alertname: CgsightOOMKilled
        exp_alerts:
          - exp_labels: {severity: warning, uid: u, namespace: shop, pod: web-1}
            exp_annotations:
              summary: The kernel killed a container's processes for lack of memory.
              description: "A container in shop/web-1 had 2 OOM kills in 10 minutes. Run: cgsight explain web-1 -n shop"

  - name: a kill after the agent's restart
    interval: 30s
    input_series:
      - series: cgsight_container_oom_incidents_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 3x40 0 0 1x10
      - series: cgsight_pod_oom_incidents_total{uid="u", namespace="shop", pod="web-1"}
        values: 3x40 0 0 1x10
    promql_expr_test:
      - eval_time: 21m
        expr: group by (alertname) (ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"})
        exp_samples: []
      - eval_time: 22m
        expr: group by (alertname, container) (ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"})
        exp_samples:
          - {labels: '{alertname="CgsightOOMKilled", container="app"}', value: 1}

  - name: a kill while Prometheus was away
    interval: 30s
    input_series:
      - series: cgsight_container_oom_incidents_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0x10 stale _x40 1x10
      - series: cgsight_pod_oom_incidents_total{uid="u", namespace="shop", pod="web-1"}
        values: 0x10 stale _x40 1x10
    promql_expr_test:
      - eval_time: 27m
        expr: group by (alertname, container) (ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"})
        exp_samples:
          - {labels: '{alertname="CgsightOOMKilled", container="app"}', value: 1}

  - name: an old kill, across a gap in the scrapes and the agent's restart
    interval: 30s
    input_series:
      - series: cgsight_container_oom_incidents_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 1x30 stale _x40 1x10 0x10
      - series: cgsight_pod_oom_incidents_total{uid="u", namespace="shop", pod="web-1"}
        values: 1x30 stale _x40 1x10 0x10
    promql_expr_test:
      - eval_time: 37m
        expr: group by (alertname) (ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"})
        exp_samples: []
      - eval_time: 45m
        expr: group by (alertname) (ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"})
        exp_samples: []

  - name: no kill
    interval: 30s
    input_series:
      - series: cgsight_container_oom_incidents_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0x60
      - series: cgsight_pod_oom_incidents_total{uid="u", namespace="shop", pod="web-1"}
        values: 0x60
    promql_expr_test:
      - eval_time: 30m
        expr: group by (alertname) (last_over_time(ALERTS{alertstate="firing", alertname!~"CgsightAgent.*"}[2h]))
        exp_samples: []

  - name: the text gives the node, the cause and a command
    interval: 30s
    input_series:
      - series: cgsight_container_oom_incidents_total{node="a", uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0 0 1x10
      - series: cgsight_pod_oom_cause_info{node="a", uid="u", namespace="shop", pod="web-1", cause="kubepods-limit"}
        values: _ _ 1x10
    alert_rule_test:
      - eval_time: 2m
        alertname: CgsightOOMKilled
        exp_alerts:
          - exp_labels: {severity: warning, node: a, uid: u, namespace: shop, pod: web-1, container: app}
            exp_annotations:
              summary: The kernel killed a container's processes for lack of memory.
              description: >-
                app in shop/web-1 on a had 1 OOM kill in 10 minutes. Cause: kubepods-limit.
                Run: cgsight explain web-1 -n shop --node a

  - name: one kill is one page, though the agent restarts and the container's series began at 1
    interval: 30s
    input_series:
      - series: cgsight_container_oom_incidents_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: _x4 1x5 0x40
      - series: cgsight_pod_oom_incidents_total{uid="u", namespace="shop", pod="web-1"}
        values: 0x3 1x5 0x40
    promql_expr_test:
      - eval_time: 8m
        expr: group by (container) (ALERTS{alertname="CgsightOOMKilled"})
        exp_samples:
          - {labels: '{container="app"}', value: 1}
      - eval_time: 20m
        expr: group by (container) (last_over_time(ALERTS{alertname="CgsightOOMKilled"}[1h]))
        exp_samples:
          - {labels: '{container="app"}', value: 1}
      - eval_time: 13m
        expr: group by (container) (ALERTS{alertname="CgsightOOMKilled"})
        exp_samples: []

  - name: the count is not extrapolated once the pod has gone
    interval: 30s
    input_series:
      - series: cgsight_container_oom_incidents_total{uid="u", namespace="shop", pod="web-1", container="app"}
        values: 0 1 2 stale
    promql_expr_test:
      - eval_time: 4m
        expr: sum(container:cgsight_oom_incidents:increase10m)
        exp_samples: [{labels: "{}", value: 2}]

  - name: a collector that subtracts a counter's first sample
    interval: 30s
    input_series:
      - series: cgsight_pod_oom_incidents_total{uid="u", namespace="shop", pod="web-1"}
        values: _x41 0x40
      - series: cgsight_pod_oom_time_seconds{uid="u", namespace="shop", pod="web-1"}
        values: _x40 1190x41
    promql_expr_test:
      - eval_time: 21m
        expr: group by (alertname, pod) (ALERTS{alertstate="firing"})
        exp_samples: [{labels: '{alertname="CgsightOOMKilled", pod="web-1"}', value: 1}]
      - eval_time: 31m
        expr: ALERTS
        exp_samples: []
