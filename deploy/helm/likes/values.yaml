image:
  # Build it from deploy/Dockerfile, and push it to a registry of yours.
  repository: likes
  # The chart's appVersion if empty. It may end in a digest: 0.1.0@sha256:…
  tag: ""
  pullPolicy: IfNotPresent
  # Names of existing Secrets.
  pullSecrets: []

# The text of likes.toml: --set-file config=likes.toml. A change restarts the pods.
# It goes into a ConfigMap, so leave tokens and URLs to the Secrets. The values below take the place
# of its `listen`, `consumer_listen`, `workers` and `drain`.
config: |
  [keys.backend]
  scopes = ["read", "write"]

  [keys.operator]
  scopes = ["admin"]

  [kinds.post.actions.like]

# Existing Secrets for both services. Their keys become variables: LIKES_REDIS_URL, LIKES_AMQP_URL
# and LIKES_DATABASE_URL. For a RabbitMQ cluster, name each node in LIKES_AMQP_URL, as in
# amqp://user:password@one:5672,two:5672,three:5672/%2f, so that the queue gets three replicas.
secrets: [likes-stores]
# More variables for both services, as in a container's `env`.
env: []
# Certificate authorities in PEM that both trust in addition to the image's: --set-file privateCa=ca.pem.
privateCa: ""
# More files for both, such as a key's token_file or an issuer's public key.
volumes: []
volumeMounts: []

# "[::]" in a cluster with IPv6.
listenHost: 0.0.0.0

# null leaves them to the cluster, as OpenShift wants.
runAsUser: 65532
runAsGroup: 65532

api:
  # With autoscaling, the least.
  replicas: 2
  autoscaling:
    enabled: true
    # Each replica may open 20 connections to Postgres.
    maxReplicas: 4
    # Of the CPU request.
    cpuPercent: 70
  # HTTP threads: one for each core requested. Left to itself, like-api would count the node's.
  workers: 1
  # How long a pod serves on after SIGTERM. It must outlast your load balancer's notice.
  drainSeconds: 10
  # Existing Secrets for like-api alone: LIKES_KEYS__<NAME>__TOKEN for each key, LIKES_JWT__SECRET.
  secrets: [likes-keys]
  port: 8080
  service:
    type: ClusterIP
    port: 80
    annotations: {}
  resources:
    requests: { cpu: "1", memory: 256Mi }
    limits: { memory: 1Gi }
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

consumer:
  # One applies the queue and the other stands by, so more add no speed.
  replicas: 2
  # Existing Secrets for counter-consumer alone.
  secrets: []
  port: 8081
  resources:
    requests: { cpu: 250m, memory: 256Mi }
    limits: { memory: 1Gi }
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

# For each service.
disruptionBudget:
  enabled: true
  maxUnavailable: 1

# Each service's pods are spread over these labels of nodes.
spread:
  topologyKeys: [kubernetes.io/hostname, topology.kubernetes.io/zone]
  whenUnsatisfiable: ScheduleAnyway

networkPolicy:
  enabled: true
  # Who may call like-api, as a rule's `from`. By default, the pods of its own namespace.
  callers:
    - podSelector: {}
  # Who may scrape both services. /metrics is on the API's port, so they can call it too.
  scrapers:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring
  # Egress rules for your stores, to which DNS is added. With none, egress is not limited.
  egress: []

monitoring:
  # These two need the Prometheus Operator.
  serviceMonitor:
    enabled: false
    interval: 15s
  rules:
    enabled: false
  # What your Prometheus selects them by, such as `release: kube-prometheus-stack`.
  labels: {}
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"
