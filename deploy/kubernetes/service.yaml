# The admin port is left out on purpose: Prometheus scrapes each pod.
apiVersion: v1
kind: Service
metadata:
  name: egressgate
  namespace: egressgate
spec:
  selector: {app.kubernetes.io/name: egressgate}
  ports:
    - {name: proxy, port: 3128, targetPort: proxy}
