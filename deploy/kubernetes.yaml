# Three nodes, each a controller and a broker, for Kubernetes 1.28 or later. Set the image to where you have
# pushed yours. Clients in the cluster use balsa:9092. Nothing is secured.
#
# No node is ready before all three have met. So two settings below keep the first start from waiting on itself:
# publishNotReadyAddresses, and podManagementPolicy.

apiVersion: v1
kind: Service
metadata:
  name: balsa-peers
spec:
  clusterIP: None
  # A pod has its name in DNS before it is ready.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: balsa}
  ports:
    - {name: kafka, port: 9092}
    - {name: controller, port: 9093}
    - {name: http, port: 9292}
---
apiVersion: v1
kind: Service
metadata:
  name: balsa
spec:
  selector: {app.kubernetes.io/name: balsa}
  ports:
    - {name: kafka, port: 9092}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: balsa
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: balsa}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: balsa
spec:
  # These are the voters below. A further pod would be a controller that is not listed, and would stop.
  replicas: 3
  serviceName: balsa-peers
  # A pod is started before the one ahead of it is ready.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: balsa}
  template:
    metadata:
      labels: {app.kubernetes.io/name: balsa}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {app.kubernetes.io/name: balsa}
      containers:
        - name: balsa
          image: balsa
          imagePullPolicy: IfNotPresent
          env:
            - name: POD
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - name: KAFKA_NODE_ID
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}
            - {name: PEERS, value: "balsa-peers.$(NAMESPACE).svc"}
            - {name: KAFKA_PROCESS_ROLES, value: "broker,controller"}
            - name: KAFKA_CONTROLLER_QUORUM_VOTERS
              value: 0@balsa-0.$(PEERS):9093,1@balsa-1.$(PEERS):9093,2@balsa-2.$(PEERS):9093
            - {name: KAFKA_CONTROLLER_LISTENER_NAMES, value: CONTROLLER}
            - {name: KAFKA_LISTENERS, value: "PLAINTEXT://:9092,CONTROLLER://:9093"}
            - {name: KAFKA_ADVERTISED_LISTENERS, value: "PLAINTEXT://$(POD).$(PEERS):9092"}
            - {name: KAFKA_LOG_DIRS, value: /var/lib/kafka/data}
            - {name: KAFKA_BALSA_HTTP_LISTENER, value: ":9292"}
          ports:
            - {name: kafka, containerPort: 9092}
            - {name: controller, containerPort: 9093}
            - {name: http, containerPort: 9292}
          # This passes while a node waits for the others, so waiting does not get it killed.
          livenessProbe:
            httpGet: {path: /livez, port: 9292}
            timeoutSeconds: 5
            failureThreshold: 6
          # A ready broker may still be catching up, so it must pass for 30 s before an update stops the next.
          # minReadySeconds would not do: with the Parallel policy, many releases of Kubernetes ignore it.
          readinessProbe:
            httpGet: {path: /readyz, port: 9292}
            periodSeconds: 5
            successThreshold: 7
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/kafka/data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
