# Nothing goes in or out unless a policy allows it. Overlays add the way to Kafka, Redis and the blob store.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: only-dns
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
---
# Label the site's namespace, or the ingress controller's: shutterline/client=true
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: api-from-clients
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: api}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {shutterline/client: "true"}
      ports:
        - port: 8080
---
# Label the namespace of your own Prometheus: shutterline/monitoring=true
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: metrics-from-prometheus
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/part-of: shutterline}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {shutterline/monitoring: "true"}
        - podSelector:
            matchLabels: {app.kubernetes.io/name: prometheus}
      ports:
        - port: 8080
        - port: 9100
        - port: 8002
---
# The API uses the model too, for a search by picture.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: inference
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/part-of: shutterline}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/part-of: shutterline}
      ports:
        - port: 8001
  egress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: triton}
      ports:
        - port: 8001
---
# For webhooks to a site in this cluster, label its namespace: shutterline/webhook=true
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: webhooks-to-site
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: worker}
  policyTypes: [Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {shutterline/webhook: "true"}
