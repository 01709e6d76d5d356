# Not part of the base. docs/kubernetes.md makes the Secret and the ConfigMap that it names.
apiVersion: v1
kind: Pod
metadata:
  name: job-7
  namespace: sandboxes
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  enableServiceLinks: false
  # The proxy's URL holds an address. With this, a stray lookup fails at once rather than time out.
  dnsPolicy: None
  dnsConfig: {nameservers: [127.0.0.1]}
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: sandbox
      image: python:3.15-slim
      command: [sleep, infinity]
      workingDir: /tmp
      env:
        - {name: HOME, value: /tmp}
      envFrom:
        - secretRef: {name: job-7} # the proxy's URL with a token, trust settings, placeholders
      resources:
        limits: {cpu: "1", memory: 1Gi}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: trust, mountPath: /etc/egressgate/trust, readOnly: true}
        - {name: tmp, mountPath: /tmp}
  volumes:
    - name: trust
      configMap: {name: trust}
    - name: tmp
      emptyDir: {}
