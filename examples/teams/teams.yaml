# One broker for two teams. docs/teams.md explains it.
apiVersion: sluice.dev/v1alpha1
kind: BrokerCluster
metadata: { name: events, namespace: messaging }
spec:
  tenants:
    - namespace: shop
      topics: ['shop-*']
      groups: ['shop-*']
      quota: { publishBytesPerSecond: 10Mi, storage: 4Gi }
    - namespace: billing
      topics: ['billing-*']
      groups: ['billing-*']
      subscribe: [shop-orders]
---
apiVersion: sluice.dev/v1alpha1
kind: Topic
metadata: { name: shop-orders, namespace: shop }
spec:
  clusterRef: { name: events, namespace: messaging }
---
apiVersion: sluice.dev/v1alpha1
kind: BrokerUser
metadata: { name: shop, namespace: shop }
spec:
  clusterRef: { name: events, namespace: messaging }
  publish: ['shop-*']
  subscribe: ['shop-*']
  groups: ['shop-*']
---
apiVersion: sluice.dev/v1alpha1
kind: BrokerUser
metadata: { name: billing, namespace: billing }
spec:
  clusterRef: { name: events, namespace: messaging }
  subscribe: [shop-orders]
  groups: ['billing-*']
---
apiVersion: sluice.dev/v1alpha1
kind: RpcCluster
metadata: { name: invoices, namespace: billing }
spec:
  broker: { name: events, namespace: messaging, secretName: billing-keys }
  methods:
    invoice: { subscribe: { topic: shop-orders, group: billing-invoices } }
  module:
    inline: |
      export function invoice(order) {
        console.log('invoicing', order);
      }
