# Kafka, Redis, S3 and an https:// webhook, by port. Add a `to` with their addresses to narrow it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: to-servers
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/part-of: shutterline}
  policyTypes: [Egress]
  egress:
    - ports:
        - port: 9093
        - port: 6379
        - port: 443
