image:
  # The operator's image, and that of every cluster without spec.image. Build it with `make image`.
  repository: sluice
  # Left empty, it is the chart's appVersion.
  tag: ''

# One leads and the others stand by.
replicas: 2

# debug, info, warn or error.
logLevel: info

# The namespaces that it serves, with rights in those alone. Left empty, it serves all.
namespaces: []

# How many shards and RpcClusters take a new operator's image at once.
concurrentUpgrades: 1

crds:
  # They are upgraded with the chart, and kept when it is uninstalled.
  install: true

rbac:
  # Adds Sluice's resources to Kubernetes' roles view, edit and admin. This takes the right to create ClusterRoles.
  # Left out, it is true unless `namespaces` is set.
  aggregate: null

resources:
  requests: { cpu: 50m, memory: 160Mi }
  limits: { memory: 512Mi }

nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ''
# For the operator. Clusters name theirs in spec.podTemplate.
imagePullSecrets: []

monitoring:
  # These two need the Prometheus Operator's CRDs.
  podMonitor: false
  alerts: false
  # A ConfigMap for Grafana's sidecar.
  dashboards: false
  # On all three, for whatever selects them.
  labels: {}
  # Where your people read docs/monitoring.md. Each alert links to its section.
  runbookUrl: docs/monitoring.md
