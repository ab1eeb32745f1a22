# The API, the workers and Triton. An overlay names Kafka and the blob store. Two Secrets are yours to create:
#   shutterline-admin     SHUTTERLINE_API_KEY
#   shutterline-servers   SHUTTERLINE_REDIS, and any other credentials, such as the webhook's URL and secret
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: shutterline
resources: [namespace.yaml, api.yaml, worker.yaml, triton.yaml, network.yaml]
components: [../restricted]
labels:
  - pairs: {app.kubernetes.io/part-of: shutterline}
    includeTemplates: true
configMapGenerator:
  - name: shutterline
    literals:
      - SHUTTERLINE_TRITON=triton:8001
