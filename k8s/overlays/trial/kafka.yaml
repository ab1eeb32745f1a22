apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: kafka
  labels: {app.kubernetes.io/name: kafka}
spec:
  serviceName: kafka
  selector:
    matchLabels: {app.kubernetes.io/name: kafka}
  template:
    metadata:
      labels: {app.kubernetes.io/name: kafka}
    spec:
      securityContext: {runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000}
      containers:
        - name: kafka
          image: apache/kafka:4.4.0
          ports:
            - {name: kafka, containerPort: 9092}
          envFrom:
            - configMapRef: {name: kafka}
          env:
            - name: PASSWORD
              valueFrom:
                secretKeyRef: {name: shutterline-servers, key: SHUTTERLINE_KAFKA_SASL__PASSWORD}
            - name: KAFKA_LISTENER_NAME_CLIENT_PLAIN_SASL_JAAS_CONFIG
              value: >-
                org.apache.kafka.common.security.plain.PlainLoginModule required
                username="shutterline" password="$(PASSWORD)" user_shutterline="$(PASSWORD)";
          resources:
            requests: {cpu: 100m, memory: 768Mi}
            limits: {memory: 1536Mi}
          startupProbe:
            tcpSocket: {port: kafka}
            periodSeconds: 3
            failureThreshold: 200
          livenessProbe:
            tcpSocket: {port: kafka}
          readinessProbe:
            tcpSocket: {port: kafka}
          volumeMounts:
            - {name: data, mountPath: /var/lib/kafka/data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 5Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: kafka
spec:
  selector: {app.kubernetes.io/name: kafka}
  ports:
    - {name: kafka, port: 9092, targetPort: kafka}
