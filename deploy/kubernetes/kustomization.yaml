# The proxy, and a namespace whose pods have no other way out. See docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespaces.yaml
  - deployment.yaml
  - service.yaml
  - autoscaler.yaml
  - disruption-budget.yaml
  - network-policies.yaml
images:
  - name: egressgate
    newName: registry.example.com/egressgate
    newTag: replace-me
configMapGenerator:
  - name: environments
    namespace: egressgate
    files: [environments/api-access.yaml]
    # The proxy reloads by itself. A new name would restart it, and cut every connection.
    options: {disableNameSuffixHash: true}
