# Each alert has a section in docs/alerts.md, and tests in daemonset/prometheus/tests.
# These need kube-state-metrics. The label `amount` is a quota's name for a resource, such as requests.cpu.
groups:
  - name: cgsight-quotas
    rules:
      # What each running pod takes from a quota, in the namespaces that have one.
      - record: pod:cgsight_quota_use:sum
        expr: |
          (
            sum by (cluster, uid, amount) (max by (cluster, uid, container, amount) (
              label_replace(kube_pod_container_resource_requests{resource=~"cpu|memory"}, "amount", "requests.$1", "resource", "(.+)")
              or label_replace(kube_pod_container_resource_limits{resource=~"cpu|memory"}, "amount", "limits.$1", "resource", "(.+)")
            ))
            or label_replace(group by (cluster, uid) (cgsight_pod_info), "amount", "pods", "", "")
          )
          * on (cluster, uid) group_left (namespace, workload_type, workload) topk by (cluster, uid) (1, cgsight_pod_info{workload!=""})
          and on (cluster, namespace) kube_resourcequota
      - record: quota:cgsight_amount:max
        expr: |
          max by (cluster, namespace, resourcequota, resource, type, amount) (
            label_replace(kube_resourcequota, "amount", "$1", "resource", "(?:count/)?(pods|.+[.](?:cpu|memory))")
            unless kube_resourcequota{resource=~"cpu|memory"}
            or label_replace(kube_resourcequota{resource=~"cpu|memory"}, "amount", "requests.$1", "resource", "(.+)")
          )
      # No series shows a quota's scopes. One that counts less than all running pods take has some, and is left out.
      - record: quota:cgsight_room:min
        expr: |
          bottomk by (cluster, namespace, amount) (1,
            quota:cgsight_amount:max{type="hard"} - ignoring (type) (
              quota:cgsight_amount:max{type="used"}
              >= on (cluster, namespace, amount) group_left 0.999 * sum by (cluster, namespace, amount) (pod:cgsight_quota_use:sum)
            )
          )
      # How many more pods of each workload fit under its tightest quota.
      - record: workload:cgsight_quota_room_pods:min
        expr: |
          bottomk by (cluster, namespace, workload_type, workload) (1, clamp_min(floor(0.000001 +
            quota:cgsight_room:min / on (cluster, namespace, amount) group_right (resourcequota)
            (max by (cluster, namespace, workload_type, workload, amount) (pod:cgsight_quota_use:sum) > 0)
          ), 0))

      # A rollout that may stop a pod first makes its own room.
      - alert: CgsightQuotaBlocksRollout
        expr: |
          max without (amount) (workload:cgsight_quota_room_pods:min{workload_type="Deployment"}) == 0
          and on (cluster, namespace, workload) label_replace(
            kube_deployment_spec_strategy_rollingupdate_max_unavailable == 0 and kube_deployment_spec_strategy_rollingupdate_max_surge > 0,
            "workload", "$1", "deployment", "(.+)"
          )
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: A quota has no room for a Deployment's next rollout.
          description: >-
            The quota {{ $labels.resourcequota }} has no room for the extra pod that a rollout of {{ $labels.namespace }}/{{ $labels.workload }} starts with.
            Run: cgsight explain deploy/{{ $labels.workload }} -n {{ $labels.namespace }}

      - alert: CgsightQuotaBlocksAutoscaler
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
        annotations:
          summary: A quota stops a workload short of its autoscaler's maximum.
          description: >-
            The quota {{ $labels.resourcequota }} would stop {{ $labels.namespace }}/{{ $labels.workload }}
            {{ $value }} pod{{ if gt $value 1.0 }}s{{ end }} short of its autoscaler's maximum.
            Run: cgsight explain {{ $labels.workload_type | toLower }}/{{ $labels.workload }} -n {{ $labels.namespace }}
