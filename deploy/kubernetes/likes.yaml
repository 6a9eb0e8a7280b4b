# Rendered from deploy/helm/likes by `make manifests`.
---
# Source: likes/templates/networkpolicies.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: likes-api
  labels:
    app.kubernetes.io/name: likes
    app.kubernetes.io/instance: "likes"
    app.kubernetes.io/version: "0.1.0"
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: likes
      app.kubernetes.io/instance: "likes"
      app.kubernetes.io/component: like-api
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: 8080
      from:
        - podSelector: {}
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
---
# Source: likes/templates/networkpolicies.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: likes-consumer
  labels:
    app.kubernetes.io/name: likes
    app.kubernetes.io/instance: "likes"
    app.kubernetes.io/version: "0.1.0"
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: likes
      app.kubernetes.io/instance: "likes"
      app.kubernetes.io/component: counter-consumer
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: 8081
      from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring

---
# Source: likes/templates/disruptionbudgets.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: likes-api
  labels:
    app.kubernetes.io/name: likes
    app.kubernetes.io/instance: "likes"
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  # A pod that still waits for its stores must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: likes
      app.kubernetes.io/instance: "likes"
      app.kubernetes.io/component: like-api
---
# Source: likes/templates/disruptionbudgets.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: likes-consumer
  labels:
    app.kubernetes.io/name: likes
    app.kubernetes.io/instance: "likes"
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  # A pod that still waits for its stores must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: likes
      app.kubernetes.io/instance: "likes"
      app.kubernetes.io/component: counter-consumer

---
# Source: likes/templates/serviceaccount.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: likes
  labels:
    app.kubernetes.io/name: likes
    app.kubernetes.io/instance: "likes"
    app.kubernetes.io/version: "0.1.0"
automountServiceAccountToken: false

---
# Source: likes/templates/configmap.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: likes
  labels:
    app.kubernetes.io/name: likes
    app.kubernetes.io/instance: "likes"
    app.kubernetes.io/version: "0.1.0"
data:
  likes.toml: |
    [keys.backend]
    scopes = ["read", "write"]
  
    [keys.operator]
    scopes = ["admin"]
  
    [kinds.post.actions.like]

---
# Source: likes/templates/services.yaml
apiVersion: v1
kind: Service
metadata:
  name: likes-api
  labels:
    app.kubernetes.io/name: likes
    app.kubernetes.io/instance: "likes"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/component: like-api
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: likes
    app.kubernetes.io/instance: "likes"
    app.kubernetes.io/component: like-api
  ports:
    - name: http
      port: 80
      targetPort: http
---
# Source: likes/templates/services.yaml
apiVersion: v1
kind: Service
metadata:
  name: likes-consumer
  labels:
    app.kubernetes.io/name: likes
    app.kubernetes.io/instance: "likes"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/component: counter-consumer
spec:
  # Only for finding the pods to scrape.
  clusterIP: None
  selector:
    app.kubernetes.io/name: likes
    app.kubernetes.io/instance: "likes"
    app.kubernetes.io/component: counter-consumer
  ports:
    - name: http
      port: 8081
      targetPort: http

---
# Source: likes/templates/deployments.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: likes-api
  labels:
    app.kubernetes.io/name: likes
    app.kubernetes.io/instance: "likes"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/component: like-api
spec:
  strategy:
    # A pod that starts during an outage is not ready, so the rollout waits and the old pods stay.
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: likes
      app.kubernetes.io/instance: "likes"
      app.kubernetes.io/component: like-api
  template:
    metadata:
      labels:
        app.kubernetes.io/name: likes
        app.kubernetes.io/instance: "likes"
        app.kubernetes.io/version: "0.1.0"
        app.kubernetes.io/component: like-api
      annotations:
        checksum/config: "8b01247bd82377013ab66ae4db703666e5cfe70fc59357c44b335a1888a6e7df"
    spec:
      serviceAccountName: likes
      # A Service named likes-… would inject variables that look like settings.
      enableServiceLinks: false
      # The drain, and up to 22 s for the last requests.
      terminationGracePeriodSeconds: 35
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: like-api
          image: "likes:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [like-api]
          env:
            # A variable, so that likectl finds it too.
            - name: LIKES_CONFIG
              value: /etc/likes/likes.toml
            - name: LIKES_LISTEN
              value: "0.0.0.0:8080"
            - name: LIKES_WORKERS
              value: "1"
            - name: LIKES_DRAIN
              value: 10s
          envFrom:
            - secretRef:
                name: "likes-stores"
            - secretRef:
                name: "likes-keys"
          ports:
            - name: http
              containerPort: 8080
          # Neither probe asks a store.
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 3
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: "1"
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: config
              mountPath: /etc/likes
              readOnly: true
      volumes:
        - name: config
          configMap:
            name: likes
      topologySpreadConstraints:
        - topologyKey: "kubernetes.io/hostname"
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          # Pods that a rollout is about to remove do not count.
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: likes
              app.kubernetes.io/instance: "likes"
              app.kubernetes.io/component: like-api
        - topologyKey: "topology.kubernetes.io/zone"
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          # Pods that a rollout is about to remove do not count.
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: likes
              app.kubernetes.io/instance: "likes"
              app.kubernetes.io/component: like-api
---
# Source: likes/templates/deployments.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: likes-consumer
  labels:
    app.kubernetes.io/name: likes
    app.kubernetes.io/instance: "likes"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/component: counter-consumer
spec:
  replicas: 2
  strategy:
    # A pod that starts during an outage is not ready, so the rollout waits and the old pods stay.
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: likes
      app.kubernetes.io/instance: "likes"
      app.kubernetes.io/component: counter-consumer
  template:
    metadata:
      labels:
        app.kubernetes.io/name: likes
        app.kubernetes.io/instance: "likes"
        app.kubernetes.io/version: "0.1.0"
        app.kubernetes.io/component: counter-consumer
      annotations:
        checksum/config: "8b01247bd82377013ab66ae4db703666e5cfe70fc59357c44b335a1888a6e7df"
    spec:
      serviceAccountName: likes
      # A Service named likes-… would inject variables that look like settings.
      enableServiceLinks: false
      # It takes up to 5 s to finish its batch.
      terminationGracePeriodSeconds: 15
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: counter-consumer
          image: "likes:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [counter-consumer]
          env:
            # A variable, so that likectl finds it too.
            - name: LIKES_CONFIG
              value: /etc/likes/likes.toml
            - name: LIKES_CONSUMER_LISTEN
              value: "0.0.0.0:8081"
          envFrom:
            - secretRef:
                name: "likes-stores"
          ports:
            - name: http
              containerPort: 8081
          # Neither probe asks a store.
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 3
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 250m
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: config
              mountPath: /etc/likes
              readOnly: true
      volumes:
        - name: config
          configMap:
            name: likes
      topologySpreadConstraints:
        - topologyKey: "kubernetes.io/hostname"
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          # Pods that a rollout is about to remove do not count.
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: likes
              app.kubernetes.io/instance: "likes"
              app.kubernetes.io/component: counter-consumer
        - topologyKey: "topology.kubernetes.io/zone"
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          # Pods that a rollout is about to remove do not count.
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: likes
              app.kubernetes.io/instance: "likes"
              app.kubernetes.io/component: counter-consumer

---
# Source: likes/templates/autoscaler.yaml
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: likes-api
  labels:
    app.kubernetes.io/name: likes
    app.kubernetes.io/instance: "likes"
    app.kubernetes.io/version: "0.1.0"
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: likes-api
  minReplicas: 2
  maxReplicas: 4
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: 70
