# Two, so that no sandbox can mount the proxy's Secrets.
apiVersion: v1
kind: Namespace
metadata:
  name: egressgate
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: v1
kind: Namespace
metadata:
  name: sandboxes
  labels:
    # This also forbids hostNetwork, which network policies do not cover.
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
