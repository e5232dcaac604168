# Each alert has a section in docs/alerts.md, and tests in daemonset/prometheus/tests.
groups:
  - name: cgsight-pids
    rules:
      # Which of the two counts a refusal depends on the kernel, so the alert is the pod's.
      - alert: CgsightPidsLimit
        expr: |
          group without (container, container_id) (
            increase(cgsight_pod_pids_refused_forks_total[10m]) > 0
            or increase(cgsight_container_pids_refused_forks_total[10m]) > 0
            or min_over_time(cgsight_pod_pids[3m]) / cgsight_pod_pids_max > 0.95 # threshold
            or min_over_time(cgsight_container_pids[3m]) / cgsight_container_pids_max > 0.95 # threshold
          )
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: A pod cannot start more processes or threads.
          description: >-
            {{ $labels.namespace }}/{{ or $labels.pod $labels.uid }}{{ with $labels.node }} on {{ . }}{{ end }} is at its pids limit.
            Run: cgsight explain {{ or $labels.pod $labels.uid }}{{ with $labels.namespace }} -n {{ . }}{{ end }}{{ with $labels.node }} --node {{ . }}{{ end }}
