apiVersion: v2
name: cgsight
description: A cgroup v2 observability agent for Kubernetes nodes, with its alerts and dashboards
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
keywords: [cgroup, prometheus, throttling, oom]
