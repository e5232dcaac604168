# Each alert has a section in docs/alerts.md, and tests in daemonset/prometheus/tests.
groups:
  - name: cgsight-workloads
    rules:
      # increase() misses a series that starts at 1, and extrapolates. So a series with no past counts from 0.
      # The next two terms are for kills after the agent's restart has set the counter back.
      - record: container:cgsight_oom_incidents:increase10m
        expr: |
          max_over_time(cgsight_container_oom_incidents_total[10m])
          - (last_over_time(cgsight_container_oom_incidents_total[1h] offset 10m) or 0 * max_over_time(cgsight_container_oom_incidents_total[10m])) > 0
          or (last_over_time(cgsight_container_oom_incidents_total[10m]) > 0 and resets(cgsight_container_oom_incidents_total[10m]) > 0)
          or last_over_time(cgsight_container_oom_incidents_total[10m]) - min_over_time(cgsight_container_oom_incidents_total[10m]) > 0
      # Google's collector subtracts a counter's first sample, so only the gauge shows a kill before the first scrape.
      - record: pod:cgsight_oom_incidents:increase10m
        expr: |
          max_over_time(cgsight_pod_oom_incidents_total[10m])
          - (last_over_time(cgsight_pod_oom_incidents_total[1h] offset 10m) or 0 * max_over_time(cgsight_pod_oom_incidents_total[10m])) > 0
          or (last_over_time(cgsight_pod_oom_incidents_total[10m]) > 0 and resets(cgsight_pod_oom_incidents_total[10m]) > 0)
          or last_over_time(cgsight_pod_oom_incidents_total[10m]) - min_over_time(cgsight_pod_oom_incidents_total[10m]) > 0
          or 1 + 0 * (cgsight_pod_oom_time_seconds > time() - 600)
      # The pod's count is for a container that died unnamed. It can outlast the container's by a scrape or two.
      # The cause is looked up for the text, since as a label each change of it would page again.
      - alert: CgsightOOMKilled
        expr: |
          container:cgsight_oom_incidents:increase10m
          or (pod:cgsight_oom_incidents:increase10m unless on (node, uid) max_over_time(container:cgsight_oom_incidents:increase10m[5m]))
        labels:
          severity: warning
        annotations:
          summary: The kernel killed a container's processes for lack of memory.
          description: >-
            {{ or $labels.container $labels.container_id "A container" }} in {{ $labels.namespace }}/{{ or $labels.pod $labels.uid }}{{ with $labels.node }} on {{ . }}{{ end }}
            had {{ $value }} OOM kill{{ if gt $value 1.0 }}s{{ end }} in 10 minutes.
            {{- range printf "topk(1, cgsight_pod_oom_cause_info{uid=%q})" $labels.uid | query }} Cause: {{ label "cause" . }}.{{ end }}
            Run: cgsight explain {{ or $labels.pod $labels.uid }}{{ with $labels.namespace }} -n {{ . }}{{ end }}{{ with $labels.node }} --node {{ . }}{{ end }}

      # The time is the pod's own, so a restart of the agent does not page again.
      - alert: CgsightPodEvicted
        expr: time() - cgsight_pod_evicted_time_seconds < 600
        labels:
          severity: warning
        annotations:
          summary: The kubelet evicted a pod.
          description: >-
            {{ $labels.namespace }}/{{ $labels.pod }} was evicted{{ with $labels.node }} from {{ . }}{{ end }}.
            Cause: {{ $labels.reason }}.
            Run: cgsight explain {{ or $labels.pod $labels.uid }}{{ with $labels.namespace }} -n {{ . }}{{ end }}{{ with $labels.node }} --node {{ . }}{{ end }}

      # The wait outlasts the window, so one peak alone does not fire.
      - alert: CgsightMemoryNearLimit
        expr: |
          max_over_time(cgsight_container_memory_unreclaimable_peak_bytes[10m]) / cgsight_container_memory_max_bytes > 0.9 # threshold
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A container keeps coming close to its memory limit.
          description: >-
            {{ or $labels.container $labels.container_id }} in {{ $labels.namespace }}/{{ or $labels.pod $labels.uid }}{{ with $labels.node }} on {{ . }}{{ end }}
            peaks at {{ $value | humanizePercentage }} of its memory limit.
            Run: cgsight explain {{ or $labels.pod $labels.uid }}{{ with $labels.namespace }} -n {{ . }}{{ end }}{{ with $labels.node }} --node {{ . }}{{ end }}

      - alert: CgsightMemoryLeak
        expr: |
          cgsight_container_memory_leak_time_to_limit_seconds < 86400 # threshold
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: A container's memory keeps rising, and will reach its limit.
          description: >-
            {{ or $labels.container $labels.container_id }} in {{ $labels.namespace }}/{{ or $labels.pod $labels.uid }}{{ with $labels.node }} on {{ . }}{{ end }}
            reaches its memory limit in about {{ $value | humanizeDuration }}.
            Run: cgsight explain {{ or $labels.pod $labels.uid }}{{ with $labels.namespace }} -n {{ . }}{{ end }}{{ with $labels.node }} --node {{ . }}{{ end }}

      # As in `explain`, the forecast reaches no more than 15 times as far as the growth has lasted.
      - alert: CgsightMemoryGrowingWithoutLimit
        expr: |
          clamp_min(cgsight_node_memory_eviction_headroom_bytes, 0)
          / on (cluster, instance, node) group_right () (cgsight_container_memory_growth_bytes_per_second > 0)
          <= 15 * (cgsight_container_memory_growth_duration_seconds >= 300) < 86400 # threshold
          unless cgsight_container_memory_working_set_bytes <= 2 * cgsight_container_memory_request_bytes
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: A container with no memory limit keeps growing, and will fill its node.
          description: >-
            {{ or $labels.container $labels.container_id }} in {{ $labels.namespace }}/{{ or $labels.pod $labels.uid }}{{ with $labels.node }} on {{ . }}{{ end }}
            takes the node to its eviction threshold in about {{ $value | humanizeDuration }}.
            Run: cgsight explain {{ or $labels.pod $labels.uid }}{{ with $labels.namespace }} -n {{ . }}{{ end }}{{ with $labels.node }} --node {{ . }}{{ end }}

      # `unless`, so that a kernel without pressure files still alerts.
      # With pod-level resources, memory.high is the pod's.
      - alert: CgsightStuckAtMemoryHigh
        expr: |
          (
            cgsight_container_memory_working_set_bytes / cgsight_container_memory_high_bytes > 0.95 # threshold
            and ignoring (event) rate(cgsight_container_memory_events_total{event="high"}[3m]) > 0
            unless rate(cgsight_container_memory_pressure_seconds_total[3m]) < 0.1
          ) or on (node, uid) (
            cgsight_pod_memory_working_set_bytes / cgsight_pod_memory_high_bytes > 0.95 # threshold
            and ignoring (event) rate(cgsight_pod_memory_events_total{event="high"}[3m]) > 0
            unless on (node, uid) max by (node, uid) (rate(cgsight_container_memory_pressure_seconds_total[3m])) < 0.1
          )
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: A container is stalled at memory.high, where the kernel slows it down but never kills it.
          description: >-
            {{ or $labels.container $labels.container_id "Every container" }} in {{ $labels.namespace }}/{{ or $labels.pod $labels.uid }}{{ with $labels.node }} on {{ . }}{{ end }}
            is stalled at {{ $value | humanizePercentage }} of memory.high.
            Run: cgsight explain {{ or $labels.pod $labels.uid }}{{ with $labels.namespace }} -n {{ . }}{{ end }}{{ with $labels.node }} --node {{ . }}{{ end }}

  - name: cgsight-nodes
    rules:
      - alert: CgsightNodeNearEviction
        expr: |
          cgsight_node_memory_eviction_headroom_bytes < clamp_max(
            cgsight_node_memory_capacity_bytes * 0.05, # threshold
            2 * 2^30
          )
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: The kubelet is about to evict pods for lack of memory.
          description: >-
            {{ $labels.node }} has {{ $value | humanize1024 }}B left above its eviction threshold.
            Run: cgsight node {{ $labels.node }}
