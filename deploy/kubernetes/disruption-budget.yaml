apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: egressgate
  namespace: egressgate
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: egressgate}
