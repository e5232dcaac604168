# Each alert has a section in docs/alerts.md, and tests in daemonset/prometheus/tests.
groups:
  - name: cgsight-cpu
    rules:
      # The harm is the agent's own judgement, the same as `explain`'s, for the container's quota or its pod's.
      # irate ends the alert's wait as soon as a start-up burst is over, where rate would remember it.
      # A container that does so little, and sleeps through most periods, is most likely a background chore, which nobody waits for.
      - alert: CgsightCPUThrottled
        expr: |
          irate(cgsight_container_cpu_stalled_seconds_total[3m]) > 0.01 # threshold
          and cgsight_container_cpu_throttle_harm == 2
          unless (
            rate(cgsight_container_cpu_usage_seconds_total[3m]) < 0.1
            and rate(cgsight_container_cpu_periods_total[3m]) < 4
          )
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: A container's work is slowed by its CPU limit.
          description: >-
            {{ or $labels.container $labels.container_id }} in {{ $labels.namespace }}/{{ or $labels.pod $labels.uid }}
            on {{ $labels.node }} is stalled by a CPU quota for {{ $value | humanizePercentage }} of the time.
            Run: cgsight explain -n {{ $labels.namespace }} {{ or $labels.pod $labels.uid }}
