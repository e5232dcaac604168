# The agent and its dashboards: kubectl apply -k daemonset
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - manifests/namespace.yaml
  - manifests/agent.yaml
generatorOptions:
  disableNameSuffixHash: true
  labels:
    app.kubernetes.io/name: cgsight
    grafana_dashboard: "1"
configMapGenerator:
  - name: cgsight-dashboard-agent
    namespace: cgsight
    files: [cgsight-agent.json=chart/dashboards/agent.json]
  - name: cgsight-dashboard-memory
    namespace: cgsight
    files: [cgsight-memory.json=chart/dashboards/memory.json]
  - name: cgsight-dashboard-nodes
    namespace: cgsight
    files: [cgsight-nodes.json=chart/dashboards/nodes.json]
  - name: cgsight-dashboard-throttling
    namespace: cgsight
    files: [cgsight-throttling.json=chart/dashboards/throttling.json]
