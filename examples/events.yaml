# A master and two replicas. A send is acknowledged once two of the three have it on disk.
apiVersion: sluice.dev/v1alpha1
kind: BrokerCluster
metadata:
  name: events
spec:
  replicasPerShard: 3
  replication: { mode: Sync, minInSync: 2 }
  storage: { size: 10Gi }
---
apiVersion: sluice.dev/v1alpha1
kind: Topic
metadata:
  name: orders
spec:
  clusterRef: { name: events }
  queues: 8
