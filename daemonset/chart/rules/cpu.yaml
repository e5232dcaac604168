# Each alert has a section in docs/alerts.md, and tests in daemonset/prometheus/tests.
groups:
  - name: cgsight-cpu
    rules:
      # The quota that bites may be the container's or its pod's. For the pod's, demand picks out the containers
      # that suffer: before Linux 6.6 an idle sidecar is charged all of its pod's time held.
      # irate ends the alert's wait as soon as a start-up burst is over, where rate would remember it.
      - alert: CgsightCPUThrottled
        expr: |
          irate(cgsight_container_cpu_held_seconds_total[3m]) > 0.1
          and (
              rate(cgsight_container_cpu_throttled_periods_total[3m])
              / (rate(cgsight_container_cpu_periods_total[3m]) > 4) > 0.25
            or
              cgsight_container_cpu_demand_cores - rate(cgsight_container_cpu_usage_seconds_total[3m]) > 0.1
              and on (node, uid)
              rate(cgsight_pod_cpu_throttled_periods_total[3m])
              / (rate(cgsight_pod_cpu_periods_total[3m]) > 4) > 0.25
          )
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: A busy container is held back by its CPU limit.
          description: >-
            {{ or $labels.container $labels.container_id }} in {{ $labels.namespace }}/{{ or $labels.pod $labels.uid }}
            waits {{ $value | printf "%.2f" }} s of every second for CPU quota.
