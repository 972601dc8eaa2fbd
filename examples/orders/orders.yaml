# An order service: `place` publishes each order, and `ship` consumes them.
#   sluice dev examples/orders        or        kubectl apply -f examples/orders
#   sluice call orders place '{"item": "tea"}'
#   sluice tail shop shipments --from first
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
  broker: { name: shop }
  methods:
    ship:
      subscribe: { topic: placed-orders, group: shipping }
  module:
    inline: |
      export async function place({ item }, { publish }) {
        const { id } = await publish('placed-orders', { item });
        return { order: id };
      }

      export async function ship({ item }, { message, publish }) {
        await publish('shipments', { order: message.id, item });
      }
