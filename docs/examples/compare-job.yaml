# A GitHub Actions workflow to call after a deployment. It rolls back a release that is worse.
# The runner needs cgsight, kubectl and a kubeconfig, and must reach Prometheus.
name: Judge the release
on: workflow_call
jobs:
  compare:
    runs-on: self-hosted
    env:
      CGSIGHT_PROMETHEUS: ${{ vars.PROMETHEUS_URL }}
    steps:
      - run: kubectl rollout status deploy/checkout -n shop --timeout 10m
      - name: Let the new pods warm up
        run: sleep 45m
      - name: Compare
        # Status 2 means that nothing could be read, which is no reason to roll back.
        run: |
          status=0
          cgsight compare deploy/checkout -n shop || status=$?
          [ "$status" -ne 1 ] || kubectl rollout undo deploy/checkout -n shop
          exit "$status"
