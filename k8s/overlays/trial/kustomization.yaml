# Everything in one namespace, on CPUs, with one Kafka and one Redis. For trying it out.
# Its Secret shutterline-trial holds REDIS_PASSWORD and GRAFANA_PASSWORD.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: shutterline
resources: [../../base, ../../monitoring, kafka.yaml, redis.yaml, blobs.yaml, network.yaml]
components: [../../restricted]
configMapGenerator:
  - name: shutterline
    behavior: merge
    literals:
      - SHUTTERLINE_KAFKA=kafka:9092
      - SHUTTERLINE_KAFKA_SASL__MECHANISM=PLAIN
      - SHUTTERLINE_KAFKA_SASL__USERNAME=shutterline
      - SHUTTERLINE_BLOBS=/blobs/store
      - SHUTTERLINE_PARTITIONS=4
  - name: kafka
    envs: [kafka.env]
  - name: redis
    files: [redis.conf]
patches:
  # A volume stands in for S3, so the pods that mount it keep to one node.
  - target: {kind: Deployment, labelSelector: app.kubernetes.io/part-of=shutterline}
    patch: |
      - {op: add, path: /spec/template/spec/volumes/-, value: {name: blobs, persistentVolumeClaim: {claimName: blobs}}}
      - op: add
        path: /spec/template/spec/affinity
        value:
          podAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              - topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {app.kubernetes.io/part-of: shutterline}
  - target: {kind: Deployment, name: api|worker}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/volumeMounts/-, value: {name: blobs, mountPath: /blobs}}
      - {op: replace, path: /spec/template/spec/containers/0/resources/requests/cpu, value: 250m}
  - target: {kind: Deployment, name: triton}
    patch: |
      - op: add
        path: /spec/template/spec/initContainers/0/volumeMounts/-
        value: {name: blobs, mountPath: /blobs, readOnly: true}
  # Kafka's start script writes its configuration.
  - target: {kind: StatefulSet, name: kafka}
    patch: |
      - {op: replace, path: /spec/template/spec/containers/0/securityContext/readOnlyRootFilesystem, value: false}
