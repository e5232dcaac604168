# The PodMonitor and the rules, for the Prometheus Operator: kubectl apply -k daemonset/operator
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - monitoring.yaml
