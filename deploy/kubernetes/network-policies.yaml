# Every pod in the namespace, whatever its labels: nothing comes in, and only the proxy's port is a
# way out. There is no rule for DNS, since a name can carry data.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: only-the-proxy
  namespace: sandboxes
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: egressgate}
          podSelector:
            matchLabels: {app.kubernetes.io/name: egressgate}
      ports:
        - {protocol: TCP, port: 3128}
---
# The kubelet's probes come from the node, which needs no rule.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: egressgate
  namespace: egressgate
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: egressgate}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: sandboxes}
      ports:
        - {protocol: TCP, port: 3128}
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports:
        - {protocol: TCP, port: 9090}
