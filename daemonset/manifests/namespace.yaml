apiVersion: v1
kind: Namespace
metadata:
  name: cgsight
  labels:
    # Only for the two hostPaths and the init container that prepares one: see docs/security.md.
    pod-security.kubernetes.io/enforce: privileged
