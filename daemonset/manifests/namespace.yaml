apiVersion: v1
kind: Namespace
metadata:
  name: cgsight
  labels:
    # Only for the read-only hostPath: the pods meet every other rule of the restricted profile.
    pod-security.kubernetes.io/enforce: privileged
