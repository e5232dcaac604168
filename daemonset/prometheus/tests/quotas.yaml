# Quotas, each beside a Deployment of two pods that request 300m.
rule_files: [../../chart/rules/quotas.yaml]
evaluation_interval: 1m
tests:
  - name: no room for a rollout
    interval: 1m
    input_series:
      - {series: 'cgsight_pod_info{namespace="shop", uid="shop1", workload_type="Deployment", workload="web"}', values: 1x40}
      - {series: 'cgsight_pod_info{namespace="shop", uid="shop2", workload_type="Deployment", workload="web"}', values: 1x40}
      - {series: 'kube_pod_container_resource_requests{namespace="shop", uid="shop1", container="app", resource="cpu"}', values: 0.3x40}
      - {series: 'kube_pod_container_resource_requests{namespace="shop", uid="shop2", container="app", resource="cpu"}', values: 0.3x40}
      - {series: 'kube_resourcequota{namespace="shop", resourcequota="team", resource="cpu", type="hard"}', values: 0.8x40}
      - {series: 'kube_resourcequota{namespace="shop", resourcequota="team", resource="cpu", type="used"}', values: 0.6x40}
      - {series: 'kube_deployment_spec_strategy_rollingupdate_max_unavailable{namespace="shop", deployment="web"}', values: 0x40}
      - {series: 'kube_deployment_spec_strategy_rollingupdate_max_surge{namespace="shop", deployment="web"}', values: 1x40}
      # Room for exactly one more.
      - {series: 'cgsight_pod_info{namespace="fits", uid="fits1", workload_type="Deployment", workload="web"}', values: 1x40}
      - {series: 'cgsight_pod_info{namespace="fits", uid="fits2", workload_type="Deployment", workload="web"}', values: 1x40}
      - {series: 'kube_pod_container_resource_requests{namespace="fits", uid="fits1", container="app", resource="cpu"}', values: 0.3x40}
      - {series: 'kube_pod_container_resource_requests{namespace="fits", uid="fits2", container="app", resource="cpu"}', values: 0.3x40}
      - {series: 'kube_resourcequota{namespace="fits", resourcequota="team", resource="requests.cpu", type="hard"}', values: 0.9x40}
      - {series: 'kube_resourcequota{namespace="fits", resourcequota="team", resource="requests.cpu", type="used"}', values: 0.6x40}
      - {series: 'kube_deployment_spec_strategy_rollingupdate_max_unavailable{namespace="fits", deployment="web"}', values: 0x40}
      - {series: 'kube_deployment_spec_strategy_rollingupdate_max_surge{namespace="fits", deployment="web"}', values: 1x40}
      # It may stop a pod first.
      - {series: 'cgsight_pod_info{namespace="stops", uid="stops1", workload_type="Deployment", workload="web"}', values: 1x40}
      - {series: 'cgsight_pod_info{namespace="stops", uid="stops2", workload_type="Deployment", workload="web"}', values: 1x40}
      - {series: 'kube_pod_container_resource_requests{namespace="stops", uid="stops1", container="app", resource="cpu"}', values: 0.3x40}
      - {series: 'kube_pod_container_resource_requests{namespace="stops", uid="stops2", container="app", resource="cpu"}', values: 0.3x40}
      - {series: 'kube_resourcequota{namespace="stops", resourcequota="team", resource="requests.cpu", type="hard"}', values: 0.6x40}
      - {series: 'kube_resourcequota{namespace="stops", resourcequota="team", resource="requests.cpu", type="used"}', values: 0.6x40}
      - {series: 'kube_deployment_spec_strategy_rollingupdate_max_unavailable{namespace="stops", deployment="web"}', values: 1x40}
      - {series: 'kube_deployment_spec_strategy_rollingupdate_max_surge{namespace="stops", deployment="web"}', values: 1x40}
      # The quota has a scope that leaves these pods out.
      - {series: 'cgsight_pod_info{namespace="scoped", uid="scoped1", workload_type="Deployment", workload="web"}', values: 1x40}
      - {series: 'cgsight_pod_info{namespace="scoped", uid="scoped2", workload_type="Deployment", workload="web"}', values: 1x40}
      - {series: 'kube_pod_container_resource_requests{namespace="scoped", uid="scoped1", container="app", resource="cpu"}', values: 0.3x40}
      - {series: 'kube_pod_container_resource_requests{namespace="scoped", uid="scoped2", container="app", resource="cpu"}', values: 0.3x40}
      - {series: 'kube_resourcequota{namespace="scoped", resourcequota="team", resource="requests.cpu", type="hard"}', values: 0.1x40}
      - {series: 'kube_resourcequota{namespace="scoped", resourcequota="team", resource="requests.cpu", type="used"}', values: 0.1x40}
      - {series: 'kube_deployment_spec_strategy_rollingupdate_max_unavailable{namespace="scoped", deployment="web"}', values: 0x40}
      - {series: 'kube_deployment_spec_strategy_rollingupdate_max_surge{namespace="scoped", deployment="web"}', values: 1x40}
    alert_rule_test:
      - eval_time: 35m
        alertname: CgsightQuotaBlocksRollout
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, workload_type: Deployment, workload: web, resourcequota: team}
            exp_annotations:
              summary: A quota has no room for a Deployment's next rollout.
              description: "The quota team has no room for the extra pod that a rollout of shop/web starts with. Run: cgsight explain deploy/web -n shop"

  - name: no room for the autoscaler's maximum
    interval: 1m
    input_series:
      - {series: 'cgsight_pod_info{namespace="shop", uid="shop1", workload_type="Deployment", workload="web"}', values: 1x40}
      - {series: 'cgsight_pod_info{namespace="shop", uid="shop2", workload_type="Deployment", workload="web"}', values: 1x40}
      - {series: 'kube_pod_container_resource_requests{namespace="shop", uid="shop1", container="app", resource="cpu"}', values: 0.3x40}
      - {series: 'kube_pod_container_resource_requests{namespace="shop", uid="shop2", container="app", resource="cpu"}', values: 0.3x40}
      - {series: 'kube_resourcequota{namespace="shop", resourcequota="team", resource="count/pods", type="hard"}', values: 4x40}
      - {series: 'kube_resourcequota{namespace="shop", resourcequota="team", resource="count/pods", type="used"}', values: 2x40}
      - {series: 'kube_deployment_spec_strategy_rollingupdate_max_unavailable{namespace="shop", deployment="web"}', values: 0x40}
      - {series: 'kube_deployment_spec_strategy_rollingupdate_max_surge{namespace="shop", deployment="web"}', values: 1x40}
      - {series: 'kube_horizontalpodautoscaler_info{namespace="shop", horizontalpodautoscaler="h", scaletargetref_kind="Deployment", scaletargetref_name="web"}', values: 1x40}
      - {series: 'kube_horizontalpodautoscaler_spec_max_replicas{namespace="shop", horizontalpodautoscaler="h"}', values: 6x40}
      - {series: 'kube_horizontalpodautoscaler_status_current_replicas{namespace="shop", horizontalpodautoscaler="h"}', values: 2x40}
      - {series: 'cgsight_pod_info{namespace="fits", uid="fits1", workload_type="Deployment", workload="web"}', values: 1x40}
      - {series: 'cgsight_pod_info{namespace="fits", uid="fits2", workload_type="Deployment", workload="web"}', values: 1x40}
      - {series: 'kube_pod_container_resource_requests{namespace="fits", uid="fits1", container="app", resource="cpu"}', values: 0.3x40}
      - {series: 'kube_pod_container_resource_requests{namespace="fits", uid="fits2", container="app", resource="cpu"}', values: 0.3x40}
      - {series: 'kube_resourcequota{namespace="fits", resourcequota="team", resource="requests.cpu", type="hard"}', values: 1.8x40}
      - {series: 'kube_resourcequota{namespace="fits", resourcequota="team", resource="requests.cpu", type="used"}', values: 0.6x40}
      - {series: 'kube_deployment_spec_strategy_rollingupdate_max_unavailable{namespace="fits", deployment="web"}', values: 0x40}
      - {series: 'kube_deployment_spec_strategy_rollingupdate_max_surge{namespace="fits", deployment="web"}', values: 1x40}
      - {series: 'kube_horizontalpodautoscaler_info{namespace="fits", horizontalpodautoscaler="h", scaletargetref_kind="Deployment", scaletargetref_name="web"}', values: 1x40}
      - {series: 'kube_horizontalpodautoscaler_spec_max_replicas{namespace="fits", horizontalpodautoscaler="h"}', values: 6x40}
      - {series: 'kube_horizontalpodautoscaler_status_current_replicas{namespace="fits", horizontalpodautoscaler="h"}', values: 2x40}
    alert_rule_test:
      - eval_time: 35m
        alertname: CgsightQuotaBlocksAutoscaler
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, workload_type: Deployment, workload: web, resourcequota: team}
            exp_annotations:
              summary: A quota stops a workload short of its autoscaler's maximum.
              description: "The quota team would stop shop/web 2 pods short of its autoscaler's maximum. Run: cgsight explain deployment/web -n shop"
