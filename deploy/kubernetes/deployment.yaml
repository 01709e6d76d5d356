apiVersion: apps/v1
kind: Deployment
metadata:
  name: egressgate
  namespace: egressgate
spec:
  # The autoscaler owns `replicas`. A number here would undo its work at each apply.
  selector:
    matchLabels: {app.kubernetes.io/name: egressgate}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: egressgate}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # they would be named EGRESSGATE_…, as the options are
      terminationGracePeriodSeconds: 45 # preStop, then the proxy's own drain
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: egressgate}
      containers:
        - name: proxy
          image: egressgate
          args:
            - serve
            - --config=/etc/egressgate/environments
            - --token-key=/etc/egressgate/token-key/token.key
            - --inspect
            - --ca-dir=/etc/egressgate/ca
            - --vault=/etc/egressgate/vault/vault.yaml
            - --listen=0.0.0.0:3128
            - --admin=0.0.0.0:9090
          ports:
            - {name: proxy, containerPort: 3128}
            - {name: admin, containerPort: 9090}
          startupProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # The Service stops sending new connections meanwhile, and open ones can finish.
            preStop:
              sleep: {seconds: 30}
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # Whole folders: a file that is mounted by `subPath` is never updated.
          volumeMounts:
            - {name: environments, mountPath: /etc/egressgate/environments, readOnly: true}
            - {name: token-key, mountPath: /etc/egressgate/token-key, readOnly: true}
            - {name: ca, mountPath: /etc/egressgate/ca, readOnly: true}
            - {name: vault, mountPath: /etc/egressgate/vault, readOnly: true}
      volumes:
        - name: environments
          configMap: {name: environments}
        - name: token-key
          secret: {secretName: token-key, defaultMode: 0440}
        - name: ca
          secret: {secretName: ca, defaultMode: 0440}
        - name: vault
          secret: {secretName: vault, defaultMode: 0440}
