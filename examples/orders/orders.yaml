# README.md says how to run this.
apiVersion: sluice.dev/v1alpha1
kind: BrokerCluster
metadata: { name: shop }
---
apiVersion: sluice.dev/v1alpha1
kind: Topic
metadata: { name: placed-orders }
spec: { clusterRef: { name: shop } }
---
apiVersion: sluice.dev/v1alpha1
kind: ConsumerGroup
metadata: { name: shipping }
spec: { clusterRef: { name: shop }, maxRetries: 3 }
---
apiVersion: sluice.dev/v1alpha1
kind: RpcCluster
metadata: { name: orders }
spec:
  image: registry.example.com/orders:1
  module: { path: src/service.ts }
  broker: { name: shop }
  accessLog: true
  # The Secret has PGHOST, PGUSER and so on. Under `sluice dev` they come from your shell.
  envFrom: [{ secretRef: { name: orders-database, optional: true } }]
