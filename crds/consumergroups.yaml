# Generated from operator/api by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: consumergroups.sluice.dev
spec:
  group: sluice.dev
  scope: Namespaced
  names:
    kind: ConsumerGroup
    listKind: ConsumerGroupList
    plural: consumergroups
    singular: consumergroup
    categories:
      - sluice
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Reason
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].reason
        - name: Cluster
          type: string
          jsonPath: .spec.clusterRef.name
        - name: Consumers
          type: integer
          jsonPath: .status.consumers
        - name: Lag
          type: integer
          jsonPath: .status.lag
        - name: Dead
          type: integer
          jsonPath: .status.deadLetters
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
        - name: Message
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].message
          priority: 1
      schema:
        openAPIV3Schema:
          type: object
          required:
            - spec
          x-kubernetes-validations:
            - rule: has(self.spec.groupName) || (size(self.metadata.name) <= 120 && self.metadata.name.matches('^[-a-z0-9]+$'))
              message: 'metadata.name must have at most 120 characters: lower-case letters, digits and "-"; or give spec.groupName'
          description: A consumer group of a BrokerCluster. Consumers also create groups, with the default settings.
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              type: object
              required:
                - clusterRef
              x-kubernetes-validations:
                - rule: "has(self.groupName) ? has(oldSelf.groupName) && self.groupName == oldSelf.groupName : !has(oldSelf.groupName)"
                  message: "groupName cannot be changed: create another resource"
              description: What should exist.
              properties:
                clusterRef:
                  type: object
                  required:
                    - name
                  x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: "clusterRef cannot be changed: delete the resource and create it again"
                  description: The cluster that holds it. Fixed once created.
                  properties:
                    name:
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      description: A BrokerCluster.
                    namespace:
                      description: Left out, it is this resource's. A cluster in any other must list this one in `tenants` or `allowedNamespaces`.
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                groupName:
                  description: Its name in RocketMQ, where that is not the resource's. Fixed once created.
                  type: string
                  maxLength: 120
                  pattern: ^[-|A-Za-z0-9_][-%|A-Za-z0-9_]*$
                maxRetries:
                  description: Retries before a message is a dead letter, whatever limit a client names. Left out, it is a remoting consumer's own limit, or 16.
                  type: integer
                  minimum: 0
                  maximum: 1000
                  format: int64
                ordered:
                  description: Left out, gRPC consumers and subscriptions get each message group in order. `true` also keeps messages with no message group in the order of their queue, and `false` keeps no order.
                  type: boolean
                deletionPolicy:
                  default: Retain
                  description: With `Delete`, deleting this resource while an operator runs deletes the group's offsets, retries and dead letters.
                  type: string
                  enum:
                    - Retain
                    - Delete
            status:
              type: object
              properties:
                observedGeneration:
                  default: -1
                  description: The generation that this status describes. -1 before the first.
                  type: integer
                  format: int64
                operatorNamespace:
                  description: Where the operator that wrote this has its Lease.
                  type: string
                conditions:
                  description: Ready, Reconciling and Stalled. A cluster also has Saturated and Isolated, an RpcCluster Failing, and a broker StoragePressure, Colocated, Exposed and MixedSubscriptions. A BrokerUser has Exposed.
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - type
                  type: array
                  items:
                    type: object
                    required:
                      - type
                      - status
                      - reason
                      - message
                      - observedGeneration
                      - lastTransitionTime
                    properties:
                      type:
                        type: string
                        enum:
                          - Ready
                          - Reconciling
                          - Stalled
                          - Saturated
                          - Failing
                          - StoragePressure
                          - Colocated
                          - Exposed
                          - Isolated
                          - MixedSubscriptions
                        description: What the condition is about.
                      status:
                        type: string
                        enum:
                          - "True"
                          - "False"
                          - Unknown
                        description: Whether it holds. It is `Unknown` once the last operator has stopped.
                      reason:
                        type: string
                        description: The cause, as one CamelCase word.
                      message:
                        type: string
                        description: The cause, for people.
                      observedGeneration:
                        type: integer
                        description: The generation of the resource that it was judged at.
                        format: int64
                      lastTransitionTime:
                        type: string
                        format: date-time
                        description: When `status` last changed.
                name:
                  description: Its name in RocketMQ, while this resource is the one that declares it.
                  type: string
                countedAt:
                  description: When the counts last changed. They may be 20 s behind.
                  type: string
                  format: date-time
                lag:
                  description: The messages that it has yet to consume.
                  type: integer
                  minimum: 0
                  format: int64
                consumers:
                  description: Its connected members.
                  type: integer
                  minimum: 0
                  format: int64
                deadLetters:
                  description: The dead letters that have not been redriven.
                  type: integer
                  minimum: 0
                  format: int64
              description: What the operator last saw.
              default:
                observedGeneration: -1
