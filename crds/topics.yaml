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
            - rule: size(self.metadata.name) <= 127 && self.metadata.name.matches('^[-a-z0-9]+$')
              message: 'metadata.name must have at most 127 characters: lower-case letters, digits and "-"'
          description: A topic of a BrokerCluster. Deleting it keeps the messages.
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
              description: What should exist.
              properties:
                clusterRef:
                  type: object
                  required:
                    - name
                  x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: "clusterRef cannot be changed: delete the Topic and create it again"
                  description: The cluster that holds the topic. Fixed once created.
                  properties:
                    name:
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                      description: A BrokerCluster in the same namespace.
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
            status:
              type: object
              properties:
                observedGeneration:
                  default: -1
                  description: The generation that this status describes. -1 before the first.
                  type: integer
                  format: int64
                conditions:
                  description: Ready, Reconciling and Stalled. A cluster also has Saturated, and a broker StoragePressure.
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
                          - StoragePressure
                        description: What the condition is about.
                      status:
                        type: string
                        enum:
                          - "True"
                          - "False"
                        description: Whether it holds.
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
              description: What the operator last saw.
              default:
                observedGeneration: -1
