# Each alert has a section in docs/alerts.md, and tests in daemonset/prometheus/tests.
groups:
  - name: cgsight-workloads
    rules:
      # increase() alone misses a series that starts at 1, so a series with no past counts from 0.
      # It is still needed for a kill after the agent's restart has set the counter back.
      - record: container:cgsight_oom_incidents:increase10m
        expr: |
          cgsight_container_oom_incidents_total
          - (last_over_time(cgsight_container_oom_incidents_total[1h] offset 10m) or 0 * cgsight_container_oom_incidents_total) > 0
          or round(increase(cgsight_container_oom_incidents_total[10m])) > 0
      - record: pod:cgsight_oom_incidents:increase10m
        expr: |
          cgsight_pod_oom_incidents_total
          - (last_over_time(cgsight_pod_oom_incidents_total[1h] offset 10m) or 0 * cgsight_pod_oom_incidents_total) > 0
          or round(increase(cgsight_pod_oom_incidents_total[10m])) > 0
      - alert: CgsightOOMKilled
        expr: container:cgsight_oom_incidents:increase10m or on (node, uid) pod:cgsight_oom_incidents:increase10m
        labels:
          severity: warning
        annotations:
          summary: The kernel killed a container's processes for lack of memory.
          description: >-
            {{ or $labels.container $labels.container_id "A container" }} in {{ $labels.namespace }}/{{ or $labels.pod $labels.uid }}
            had {{ $value }} OOM kill{{ if gt $value 1.0 }}s{{ end }} in 10 minutes.

      # The wait outlasts the window, so one peak alone does not fire.
      # Active page cache counts as working set, but the kernel takes it back before it kills.
      - alert: CgsightMemoryNearLimit
        expr: |
          max_over_time(cgsight_container_memory_working_set_peak_bytes[10m]) / cgsight_container_memory_max_bytes > 0.9
          unless min_over_time(cgsight_container_memory_active_file_bytes[10m]) / cgsight_container_memory_max_bytes > 0.1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A container keeps coming close to its memory limit.
          description: >-
            {{ or $labels.container $labels.container_id }} in {{ $labels.namespace }}/{{ or $labels.pod $labels.uid }}
            peaks at {{ $value | humanizePercentage }} of its memory limit.

      # `unless`, so that a kernel without pressure files still alerts.
      - alert: CgsightStuckAtMemoryHigh
        expr: |
          cgsight_container_memory_working_set_bytes / cgsight_container_memory_high_bytes > 0.95
          and ignoring (event) rate(cgsight_container_memory_events_total{event="high"}[3m]) > 0
          unless rate(cgsight_container_memory_pressure_seconds_total[3m]) < 0.1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: A container is stalled at memory.high, where the kernel slows it down but never kills it.
          description: >-
            {{ or $labels.container $labels.container_id }} in {{ $labels.namespace }}/{{ or $labels.pod $labels.uid }}
            has stayed at {{ $value | humanizePercentage }} of memory.high for 5 minutes.

  - name: cgsight-nodes
    rules:
      - alert: CgsightNodeNearEviction
        expr: cgsight_node_memory_eviction_headroom_bytes < clamp_max(0.05 * cgsight_node_memory_capacity_bytes, 2 * 2^30)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: The kubelet is about to evict pods for lack of memory.
          description: "{{ $labels.node }} has {{ $value | humanize1024 }}B left above its eviction threshold."
