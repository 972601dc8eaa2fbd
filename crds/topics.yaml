# Generated from operator/api by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: topics.sluice.dev
spec:
  group: sluice.dev
  scope: Namespaced
  names:
    kind: Topic
    listKind: TopicList
    plural: topics
    singular: topic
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
        - name: Queues
          type: integer
          jsonPath: .spec.queues
        - name: Messages
          type: integer
          jsonPath: .status.messages
        - name: Bytes
          type: integer
          jsonPath: .status.bytes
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
            - rule: has(self.spec.topicName) || (size(self.metadata.name) <= 127 && self.metadata.name.matches('^[-a-z0-9]+$'))
              message: 'metadata.name must have at most 127 characters: lower-case letters, digits and "-"; or give spec.topicName'
          description: A topic of a BrokerCluster, on every shard.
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
                - rule: "has(self.topicName) ? has(oldSelf.topicName) && self.topicName == oldSelf.topicName : !has(oldSelf.topicName)"
                  message: "topicName cannot be changed: create another resource"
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
                topicName:
                  description: Its name in RocketMQ, where that is not the resource's. Fixed once created.
                  type: string
                  maxLength: 127
                  pattern: ^[-|A-Za-z0-9_][-%|A-Za-z0-9_]*$
                queues:
                  default: 8
                  description: Message queues on each shard. It can be raised but not lowered.
                  type: integer
                  minimum: 1
                  maximum: 1024
                  x-kubernetes-validations:
                    - rule: self >= oldSelf
                      message: "queues cannot be lowered: a removed queue may hold unread messages"
                  format: int64
                retention:
                  description: Its messages are deleted after this long, read or not. Left out, the cluster's `storage.retention` applies, which spares those that a group has yet to read.
                  type: string
                  maxLength: 32
                  pattern: ^\+?(([0-9]+\.?[0-9]*|\.[0-9]+)(ns|us|µs|ms|s|m|h|d))+$
                  x-kubernetes-validations:
                    - rule: "[double(int(duration(self.replace('d', 'h')))) + (double(int(duration(self.replace('d', 'h')))) - double(int(duration(self.replace('d', 'm'))))) / 59.0 * 1380.0].all(ns, ns >= 1000e6 && ns <= 3153600000000e6)"
                      message: must be from 1s to 876000h
                maxSize:
                  description: The most that it may hold on each shard. Consumed messages go first, and then the cluster's `storage.whenFull` applies to this topic.
                  x-kubernetes-validations:
                    - rule: quantity(string(self)).compareTo(quantity('1Ki')) >= 0 && quantity(string(self)).compareTo(quantity('1Pi')) <= 0
                      message: must be from 1Ki to 1Pi
                  maxLength: 32
                  pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  minimum: 0
                  x-kubernetes-int-or-string: true
                deletionPolicy:
                  default: Retain
                  description: With `Delete`, deleting this resource while an operator runs deletes the topic and its messages.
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
                messages:
                  description: The messages that are kept, on all shards.
                  type: integer
                  minimum: 0
                  format: int64
                bytes:
                  description: About how much its messages, timers and transactions take, on one volume of each shard together.
                  type: integer
                  minimum: 0
                  format: int64
                expiredUnread:
                  description: The messages that were deleted while a group had yet to read them, or while it had no group.
                  type: integer
                  minimum: 0
                  format: int64
              description: What the operator last saw.
              default:
                observedGeneration: -1
