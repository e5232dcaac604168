# A full pids limit, as each kernel shows it.
rule_files: [../../chart/rules/pids.yaml]
evaluation_interval: 30s
tests:
  - name: refusals at either level, and a pod that stays full
    interval: 30s
    input_series:
      - {series: 'cgsight_pod_pids_refused_forks_total{pod="new-kernel"}', values: 0x9 5x40}
      - {series: 'cgsight_container_pids_refused_forks_total{pod="old-kernel", container="app"}', values: 0x9 5x40}
      - {series: 'cgsight_pod_pids_refused_forks_total{pod="long-ago"}', values: 5x50}
      - {series: 'cgsight_pod_pids{pod="roomy"}', values: 900x50}
      - {series: 'cgsight_pod_pids_max{pod="roomy"}', values: 1024x50}
      - {series: 'cgsight_pod_pids{pod="full", namespace="shop"}', values: 1024x50}
      - {series: 'cgsight_pod_pids_max{pod="full", namespace="shop"}', values: 1024x50}
    promql_expr_test:
      - eval_time: 7m
        expr: count by (pod) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{pod="new-kernel"}', value: 1}
          - {labels: '{pod="old-kernel"}', value: 1}
          - {labels: '{pod="full"}', value: 1}
    alert_rule_test:
      - eval_time: 20m
        alertname: CgsightPidsLimit
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, pod: full}
            exp_annotations:
              summary: A pod cannot start more processes or threads.
              description: "shop/full is at its pids limit. Run: cgsight explain full -n shop"
