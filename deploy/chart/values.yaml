image:
  # Built from deploy/Dockerfile.
  repository: inferry
  # The chart's appVersion, if empty.
  tag: ""

# The Postgres URL and the first admin token. Either name a Secret with the keys `database` and `token`...
existingSecret: ""
# ...or give them here. Without a token the chart makes one.
database: ""
token: ""

tls:
  # A kubernetes.io/tls Secret for the front ends. Without one, an ingress must do TLS.
  frontSecret: ""
  # A Secret with tls.crt, tls.key and ca.crt for mutual TLS between front ends and workers. Its certificate must be for
  # RELEASE-inferry-workers, and for both servers and clients. Without one the chart makes it.
  fleetSecret: ""

# OTEL_* and INFERRY_LOG, for all pods.
env: {}

front:
  serviceType: ClusterIP
  args: []
  memoryMiB: 1024
  resources:
    requests: { cpu: 500m, memory: 512Mi }
    limits: { memory: 2Gi }
  autoscaling: { minReplicas: 2, maxReplicas: 4, cpuPercent: 70 }

worker:
  args: [--threads=8]
  # The limit below also leaves room for the requests in flight.
  memoryMiB: 4096
  resources:
    requests: { cpu: "4", memory: 5Gi }
    limits: { memory: 8Gi }
  autoscaling: { minReplicas: 3, maxReplicas: 12, cpuPercent: 70 }
