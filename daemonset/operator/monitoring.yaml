# Written by daemonset/generate from the chart. Change it with a kustomize overlay, not here.
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: "cgsight"
  namespace: "cgsight"
  labels:
    app.kubernetes.io/instance: cgsight
    app.kubernetes.io/name: cgsight
    app.kubernetes.io/version: 0.1.0
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: cgsight
      app.kubernetes.io/instance: "cgsight"
  podMetricsEndpoints:
    - port: metrics
      interval: 30s
      # Series carry the namespace, pod and container that they measure, not the agent's own.
      honorLabels: true
      authorization:
        credentials: {name: "cgsight-metrics-token", key: "token"}
      relabelings:
        # Left in place, the agent's names would fill in wherever a series has none, as a pod's has no container.
        - {action: labeldrop, regex: namespace|pod|container}
        - {targetLabel: job, replacement: cgsight}
        - {targetLabel: node, sourceLabels: [__meta_kubernetes_pod_node_name]}
        - {targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_node_name]}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: "cgsight"
  namespace: "cgsight"
  labels:
    app.kubernetes.io/instance: cgsight
    app.kubernetes.io/name: cgsight
    app.kubernetes.io/version: 0.1.0
spec:
  groups:
    - name: cgsight-agent
      rules:
      - alert: CgsightAgentDown
        annotations:
          description: Throttling and OOM kills on {{ $labels.node }} have gone unreported
            for 10 minutes.
          summary: A node's agent does not answer.
        expr: up{job="cgsight"} == 0
        for: 10m
        labels:
          severity: warning
      - alert: CgsightAgentAbsent
        annotations:
          description: No target has job="cgsight", so none of cgsight's other alerts
            can fire.
          summary: Prometheus knows of no agent.
        expr: absent(up{job="cgsight"})
        for: 10m
        labels:
          severity: warning
      - alert: CgsightAgentBehind
        annotations:
          description: Short peaks on {{ $labels.node }} may be missed.
          summary: A node's agent samples less than half as often as it should.
        expr: |
          cgsight_agent_interval_seconds > 2 * cgsight_agent_configured_interval_seconds
          or rate(cgsight_agent_missed_ticks_total[5m]) * cgsight_agent_configured_interval_seconds > 0.5
          or cgsight_agent_snapshot_age_seconds > 10 + 2 * cgsight_agent_configured_interval_seconds
        for: 15m
        labels:
          severity: warning
      - alert: CgsightAgentDisconnected
        annotations:
          description: New pods on {{ $labels.node }} are measured, but have no names.
          summary: A node's agent cannot watch pods.
        expr: cgsight_agent_api_connected == 0
        for: 15m
        labels:
          severity: warning
      - alert: CgsightAgentNotStoring
        annotations:
          description: What happens on {{ $labels.node }} is forgotten after 15 minutes,
            or when the agent restarts.
          summary: A node's agent cannot write its history.
        expr: cgsight_agent_storing == 0
        for: 15m
        labels:
          severity: warning
    - name: cgsight-cpu
      rules:
      - alert: CgsightCPUThrottled
        annotations:
          description: '{{ or $labels.container $labels.container_id }} in {{ $labels.namespace
            }}/{{ or $labels.pod $labels.uid }} on {{ $labels.node }} is stalled by a
            CPU quota for {{ $value | humanizePercentage }} of the time. Run: cgsight
            explain -n {{ $labels.namespace }} {{ or $labels.pod $labels.uid }}'
          summary: A container's work is slowed by its CPU limit.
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
    - name: cgsight-workloads
      rules:
      - expr: |
          max_over_time(cgsight_container_oom_incidents_total[10m])
          - (last_over_time(cgsight_container_oom_incidents_total[1h] offset 10m) or 0 * max_over_time(cgsight_container_oom_incidents_total[10m])) > 0
          or (last_over_time(cgsight_container_oom_incidents_total[10m]) > 0 and resets(cgsight_container_oom_incidents_total[10m]) > 0)
          or last_over_time(cgsight_container_oom_incidents_total[10m]) - min_over_time(cgsight_container_oom_incidents_total[10m]) > 0
        record: container:cgsight_oom_incidents:increase10m
      - expr: |
          max_over_time(cgsight_pod_oom_incidents_total[10m])
          - (last_over_time(cgsight_pod_oom_incidents_total[1h] offset 10m) or 0 * max_over_time(cgsight_pod_oom_incidents_total[10m])) > 0
          or (last_over_time(cgsight_pod_oom_incidents_total[10m]) > 0 and resets(cgsight_pod_oom_incidents_total[10m]) > 0)
          or last_over_time(cgsight_pod_oom_incidents_total[10m]) - min_over_time(cgsight_pod_oom_incidents_total[10m]) > 0
          or 1 + 0 * (cgsight_pod_oom_time_seconds > time() - 600)
        record: pod:cgsight_oom_incidents:increase10m
      - alert: CgsightOOMKilled
        annotations:
          description: '{{ or $labels.container $labels.container_id "A container" }}
            in {{ $labels.namespace }}/{{ or $labels.pod $labels.uid }}{{ with $labels.node
            }} on {{ . }}{{ end }} had {{ $value }} OOM kill{{ if gt $value 1.0 }}s{{
            end }} in 10 minutes. {{- range printf "topk(1, cgsight_pod_oom_cause_info{uid=%q})"
            $labels.uid | query }} Cause: {{ label "cause" . }}.{{ end }} Run: cgsight
            explain {{ or $labels.pod $labels.uid }}{{ with $labels.namespace }} -n {{
            . }}{{ end }}{{ with $labels.node }} --node {{ . }}{{ end }}'
          summary: The kernel killed a container's processes for lack of memory.
        expr: |
          container:cgsight_oom_incidents:increase10m
          or (pod:cgsight_oom_incidents:increase10m unless on (node, uid) max_over_time(container:cgsight_oom_incidents:increase10m[5m]))
        labels:
          severity: warning
      - alert: CgsightPodEvicted
        annotations:
          description: '{{ $labels.namespace }}/{{ $labels.pod }} was evicted{{ with $labels.node
            }} from {{ . }}{{ end }}. Cause: {{ $labels.reason }}. Run: cgsight explain
            {{ or $labels.pod $labels.uid }}{{ with $labels.namespace }} -n {{ . }}{{
            end }}{{ with $labels.node }} --node {{ . }}{{ end }}'
          summary: The kubelet evicted a pod.
        expr: time() - cgsight_pod_evicted_time_seconds < 600
        labels:
          severity: warning
      - alert: CgsightMemoryNearLimit
        annotations:
          description: '{{ or $labels.container $labels.container_id }} in {{ $labels.namespace
            }}/{{ or $labels.pod $labels.uid }}{{ with $labels.node }} on {{ . }}{{ end
            }} peaks at {{ $value | humanizePercentage }} of its memory limit. Run: cgsight
            explain {{ or $labels.pod $labels.uid }}{{ with $labels.namespace }} -n {{
            . }}{{ end }}{{ with $labels.node }} --node {{ . }}{{ end }}'
          summary: A container keeps coming close to its memory limit.
        expr: |
          max_over_time(cgsight_container_memory_unreclaimable_peak_bytes[10m]) / cgsight_container_memory_max_bytes > 0.9 # threshold
        for: 15m
        labels:
          severity: warning
      - alert: CgsightMemoryLeak
        annotations:
          description: '{{ or $labels.container $labels.container_id }} in {{ $labels.namespace
            }}/{{ or $labels.pod $labels.uid }}{{ with $labels.node }} on {{ . }}{{ end
            }} reaches its memory limit in about {{ $value | humanizeDuration }}. Run:
            cgsight explain {{ or $labels.pod $labels.uid }}{{ with $labels.namespace
            }} -n {{ . }}{{ end }}{{ with $labels.node }} --node {{ . }}{{ end }}'
          summary: A container's memory keeps rising, and will reach its limit.
        expr: |
          cgsight_container_memory_leak_time_to_limit_seconds < 86400 # threshold
        for: 1m
        labels:
          severity: warning
      - alert: CgsightMemoryGrowingWithoutLimit
        annotations:
          description: '{{ or $labels.container $labels.container_id }} in {{ $labels.namespace
            }}/{{ or $labels.pod $labels.uid }}{{ with $labels.node }} on {{ . }}{{ end
            }} takes the node to its eviction threshold in about {{ $value | humanizeDuration
            }}. Run: cgsight explain {{ or $labels.pod $labels.uid }}{{ with $labels.namespace
            }} -n {{ . }}{{ end }}{{ with $labels.node }} --node {{ . }}{{ end }}'
          summary: A container with no memory limit keeps growing, and will fill its node.
        expr: |
          clamp_min(cgsight_node_memory_eviction_headroom_bytes, 0)
          / on (cluster, instance, node) group_right () (cgsight_container_memory_growth_bytes_per_second > 0)
          <= 15 * (cgsight_container_memory_growth_duration_seconds >= 300) < 86400 # threshold
          unless cgsight_container_memory_working_set_bytes <= 2 * cgsight_container_memory_request_bytes
        for: 1m
        labels:
          severity: warning
      - alert: CgsightStuckAtMemoryHigh
        annotations:
          description: '{{ or $labels.container $labels.container_id "Every container"
            }} in {{ $labels.namespace }}/{{ or $labels.pod $labels.uid }}{{ with $labels.node
            }} on {{ . }}{{ end }} is stalled at {{ $value | humanizePercentage }} of
            memory.high. Run: cgsight explain {{ or $labels.pod $labels.uid }}{{ with
            $labels.namespace }} -n {{ . }}{{ end }}{{ with $labels.node }} --node {{
            . }}{{ end }}'
          summary: A container is stalled at memory.high, where the kernel slows it down
            but never kills it.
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
    - name: cgsight-nodes
      rules:
      - alert: CgsightNodeNearEviction
        annotations:
          description: '{{ $labels.node }} has {{ $value | humanize1024 }}B left above
            its eviction threshold. Run: cgsight node {{ $labels.node }}'
          summary: The kubelet is about to evict pods for lack of memory.
        expr: |
          cgsight_node_memory_eviction_headroom_bytes < clamp_max(
            cgsight_node_memory_capacity_bytes * 0.05, # threshold
            2 * 2^30
          )
        for: 2m
        labels:
          severity: critical
    - name: cgsight-pids
      rules:
      - alert: CgsightPidsLimit
        annotations:
          description: '{{ $labels.namespace }}/{{ or $labels.pod $labels.uid }}{{ with
            $labels.node }} on {{ . }}{{ end }} is at its pids limit. Run: cgsight explain
            {{ or $labels.pod $labels.uid }}{{ with $labels.namespace }} -n {{ . }}{{
            end }}{{ with $labels.node }} --node {{ . }}{{ end }}'
          summary: A pod cannot start more processes or threads.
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
    - name: cgsight-quotas
      rules:
      - expr: |
          (
            sum by (cluster, uid, amount) (max by (cluster, uid, container, amount) (
              label_replace(kube_pod_container_resource_requests{resource=~"cpu|memory"}, "amount", "requests.$1", "resource", "(.+)")
              or label_replace(kube_pod_container_resource_limits{resource=~"cpu|memory"}, "amount", "limits.$1", "resource", "(.+)")
            ))
            or label_replace(group by (cluster, uid) (cgsight_pod_info), "amount", "pods", "", "")
          )
          * on (cluster, uid) group_left (namespace, workload_type, workload) topk by (cluster, uid) (1, cgsight_pod_info{workload!=""})
          and on (cluster, namespace) kube_resourcequota
        record: pod:cgsight_quota_use:sum
      - expr: |
          max by (cluster, namespace, resourcequota, resource, type, amount) (
            label_replace(kube_resourcequota, "amount", "$1", "resource", "(?:count/)?(pods|.+[.](?:cpu|memory))")
            unless kube_resourcequota{resource=~"cpu|memory"}
            or label_replace(kube_resourcequota{resource=~"cpu|memory"}, "amount", "requests.$1", "resource", "(.+)")
          )
        record: quota:cgsight_amount:max
      - expr: |
          bottomk by (cluster, namespace, amount) (1,
            quota:cgsight_amount:max{type="hard"} - ignoring (type) (
              quota:cgsight_amount:max{type="used"}
              >= on (cluster, namespace, amount) group_left 0.999 * sum by (cluster, namespace, amount) (pod:cgsight_quota_use:sum)
            )
          )
        record: quota:cgsight_room:min
      - expr: |
          bottomk by (cluster, namespace, workload_type, workload) (1, clamp_min(floor(0.000001 +
            quota:cgsight_room:min / on (cluster, namespace, amount) group_right (resourcequota)
            (max by (cluster, namespace, workload_type, workload, amount) (pod:cgsight_quota_use:sum) > 0)
          ), 0))
        record: workload:cgsight_quota_room_pods:min
      - alert: CgsightQuotaBlocksRollout
        annotations:
          description: 'The quota {{ $labels.resourcequota }} has no room for the extra
            pod that a rollout of {{ $labels.namespace }}/{{ $labels.workload }} starts
            with. Run: cgsight explain deploy/{{ $labels.workload }} -n {{ $labels.namespace
            }}'
          summary: A quota has no room for a Deployment's next rollout.
        expr: |
          max without (amount) (workload:cgsight_quota_room_pods:min{workload_type="Deployment"}) == 0
          and on (cluster, namespace, workload) label_replace(
            kube_deployment_spec_strategy_rollingupdate_max_unavailable == 0 and kube_deployment_spec_strategy_rollingupdate_max_surge > 0,
            "workload", "$1", "deployment", "(.+)"
          )
        for: 30m
        labels:
          severity: warning
      - alert: CgsightQuotaBlocksAutoscaler
        annotations:
          description: 'The quota {{ $labels.resourcequota }} would stop {{ $labels.namespace
            }}/{{ $labels.workload }} {{ $value }} pod{{ if gt $value 1.0 }}s{{ end }}
            short of its autoscaler''s maximum. Run: cgsight explain {{ $labels.workload_type
            | toLower }}/{{ $labels.workload }} -n {{ $labels.namespace }}'
          summary: A quota stops a workload short of its autoscaler's maximum.
        expr: |
          max by (cluster, namespace, workload_type, workload) (label_replace(label_replace(
            kube_horizontalpodautoscaler_info * ignoring (scaletargetref_api_version, scaletargetref_kind, scaletargetref_name) group_left ()
            (kube_horizontalpodautoscaler_spec_max_replicas - kube_horizontalpodautoscaler_status_current_replicas),
            "workload_type", "$1", "scaletargetref_kind", "(.+)"), "workload", "$1", "scaletargetref_name", "(.+)"
          ))
          - on (cluster, namespace, workload_type, workload) group_right max without (amount) (workload:cgsight_quota_room_pods:min) > 0
        for: 30m
        labels:
          severity: warning
    - name: cgsight-by-workload
      rules:
      - expr: |
          sum by (cluster, namespace, workload_type, workload, container) (
            rate(cgsight_container_cpu_usage_seconds_total[5m])
            * on (node, uid) group_left (workload_type, workload) topk by (node, uid) (1, cgsight_pod_info{workload!=""})
          )
        record: workload_container:cgsight_cpu_usage_seconds:rate5m
      - expr: |
          sum by (cluster, namespace, workload_type, workload, container) (
            rate(cgsight_container_cpu_held_seconds_total[5m])
            * on (node, uid) group_left (workload_type, workload) topk by (node, uid) (1, cgsight_pod_info{workload!=""})
          )
        record: workload_container:cgsight_cpu_held_seconds:rate5m
      - expr: |
          sum by (cluster, namespace, workload_type, workload, container) (
            rate(cgsight_container_cpu_periods_total[5m])
            * on (node, uid) group_left (workload_type, workload) topk by (node, uid) (1, cgsight_pod_info{workload!=""})
          )
        record: workload_container:cgsight_cpu_periods:rate5m
      - expr: |
          sum by (cluster, namespace, workload_type, workload, container) (
            rate(cgsight_container_cpu_throttled_periods_total[5m])
            * on (node, uid) group_left (workload_type, workload) topk by (node, uid) (1, cgsight_pod_info{workload!=""})
          )
        record: workload_container:cgsight_cpu_throttled_periods:rate5m
      - expr: workload_container:cgsight_cpu_throttled_periods:rate5m / (workload_container:cgsight_cpu_periods:rate5m
          > 0)
        record: workload_container:cgsight_cpu_throttled_per_period:ratio_rate5m
      - expr: |
          max by (cluster, namespace, workload_type, workload, container) (
            cgsight_container_cpu_demand_cores
            * on (node, uid) group_left (workload_type, workload) topk by (node, uid) (1, cgsight_pod_info{workload!=""})
          )
        record: workload_container:cgsight_cpu_demand_cores:max
      - expr: |
          max by (cluster, namespace, workload_type, workload, container) (
            cgsight_container_cpu_burst_limit_cores
            * on (node, uid) group_left (workload_type, workload) topk by (node, uid) (1, cgsight_pod_info{workload!=""})
          )
        record: workload_container:cgsight_cpu_burst_limit_cores:max
      - expr: |
          max by (cluster, namespace, workload_type, workload, container) (
            rate(cgsight_container_cpu_stalled_seconds_total[5m])
            * on (node, uid) group_left (workload_type, workload) topk by (node, uid) (1, cgsight_pod_info{workload!=""})
          )
        record: workload_container:cgsight_cpu_stalled_share:max_rate5m
      - expr: |
          sum by (cluster, namespace, workload_type, workload, container) (
            cgsight_container_memory_working_set_bytes
            * on (node, uid) group_left (workload_type, workload) topk by (node, uid) (1, cgsight_pod_info{workload!=""})
          )
        record: workload_container:cgsight_memory_working_set_bytes:sum
      - expr: |
          max by (cluster, namespace, workload_type, workload, container) (
            cgsight_container_memory_working_set_peak_bytes
            * on (node, uid) group_left (workload_type, workload) topk by (node, uid) (1, cgsight_pod_info{workload!=""})
          )
        record: workload_container:cgsight_memory_working_set_peak_bytes:max
      - expr: |
          max by (cluster, namespace, workload_type, workload, container) (
            cgsight_container_memory_working_set_peak_bytes / cgsight_container_memory_max_bytes
            * on (node, uid) group_left (workload_type, workload) topk by (node, uid) (1, cgsight_pod_info{workload!=""})
          )
        record: workload_container:cgsight_memory_peak_per_limit:max_ratio
