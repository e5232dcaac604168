# Aborts an Argo Rollouts canary that is worse than the pods beside it. In the Rollout:
#
#   steps:
#     - setWeight: 20
#     - pause: {duration: 30m}
#     - analysis:
#         templates: [{templateName: cgsight-compare}]
#         args: [{name: rollout, value: checkout}]
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: cgsight-compare
spec:
  args:
    - name: rollout
  metrics:
    - name: not-worse
      provider:
        job:
          spec:
            backoffLimit: 0
            template:
              spec:
                restartPolicy: Never
                automountServiceAccountToken: false
                containers:
                  - name: compare
                    image: registry.example/cgsight:0.1.0 # the agents' image
                    env:
                      - name: NAMESPACE
                        valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
                    # A Rollout's pods are named as a Deployment's are.
                    args:
                      - compare
                      - deploy/{{args.rollout}}
                      - --namespace=$(NAMESPACE)
                      - --prometheus=http://prometheus.monitoring:9090
                    resources:
                      requests: {cpu: 100m, memory: 256Mi}
