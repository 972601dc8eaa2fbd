# Generated from operator/api by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: brokerusers.sluice.dev
spec:
  group: sluice.dev
  scope: Namespaced
  names:
    kind: BrokerUser
    listKind: BrokerUserList
    plural: brokerusers
    singular: brokeruser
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
        - name: Credentials
          type: string
          jsonPath: .status.credentials
        - name: Key version
          type: integer
          jsonPath: .status.keyVersion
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
            - rule: size(self.metadata.name) <= 63 && self.metadata.name.matches('^[-.a-z0-9]+$')
              message: 'metadata.name must have at most 63 characters: lower-case letters, digits, "-" and "."'
          description: A user of a BrokerCluster, with its keys, rights and quota.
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
              description: What it may do.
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
                      description: Left out, it is this resource's. A cluster in any other must list this one in `tenants`.
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                secretName:
                  description: A Secret in this namespace with `accessKey` and `secretKey`. It is generated if it is not there. Left out, it is NAME-keys.
                  type: string
                  maxLength: 253
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                publish:
                  description: The topics that it may send to. `*` stands for any text.
                  maxItems: 64
                  type: array
                  items:
                    type: string
                    maxLength: 255
                    pattern: ^[-%|*A-Za-z0-9_]+$
                subscribe:
                  description: The topics that it may consume and query. `*` stands for any text.
                  maxItems: 64
                  type: array
                  items:
                    type: string
                    maxLength: 255
                    pattern: ^[-%|*A-Za-z0-9_]+$
                administer:
                  description: The topics that it may purge and manage, and also send to and consume. `*` stands for any text.
                  maxItems: 64
                  type: array
                  items:
                    type: string
                    maxLength: 255
                    pattern: ^[-%|*A-Za-z0-9_]+$
                quota:
                  description: The most that its clients may send and read together.
                  type: object
                  properties:
                    publishBytesPerSecond:
                      description: What may be sent to each shard.
                      x-kubernetes-validations:
                        - rule: quantity(string(self)).compareTo(quantity('1Ki')) >= 0 && quantity(string(self)).compareTo(quantity('1Ti')) <= 0
                          message: must be from 1Ki to 1Ti
                      maxLength: 32
                      pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      minimum: 0
                      x-kubernetes-int-or-string: true
                    consumeBytesPerSecond:
                      description: What may be read from each shard.
                      x-kubernetes-validations:
                        - rule: quantity(string(self)).compareTo(quantity('1Ki')) >= 0 && quantity(string(self)).compareTo(quantity('1Ti')) <= 0
                          message: must be from 1Ki to 1Ti
                      maxLength: 32
                      pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      minimum: 0
                      x-kubernetes-int-or-string: true
                groups:
                  description: The consumer groups that it may consume as. Left out, it may use none. `*` stands for any text.
                  maxItems: 64
                  type: array
                  items:
                    type: string
                    maxLength: 255
                    pattern: ^[-%|*A-Za-z0-9_]+$
                keyVersion:
                  default: 1
                  description: Changing it gives a generated Secret a new secret key.
                  type: integer
                  minimum: 1
                  format: int64
                keyOverlap:
                  default: 1h
                  description: How long a key goes on working after it has left the Secret. `0s` revokes such keys at once.
                  type: string
                  maxLength: 32
                  pattern: ^\+?(([0-9]+\.?[0-9]*|\.[0-9]+)(ns|us|µs|ms|s|m|h|d))+$
                  x-kubernetes-validations:
                    - rule: "[double(int(duration(self.replace('d', 'h')))) + (double(int(duration(self.replace('d', 'h')))) - double(int(duration(self.replace('d', 'm'))))) / 59.0 * 1380.0].all(ns, ns >= 0e6 && ns <= 2592000000e6)"
                      message: must be from 0s to 720h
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
                  description: Its name in the broker's errors and metrics.
                  type: string
                endpoints:
                  description: Addresses for clients.
                  type: object
                  required:
                    - nameServer
                  properties:
                    nameServer:
                      type: string
                      description: The name server address for RocketMQ's clients.
                    grpc:
                      description: The endpoint for RocketMQ 5's SDKs.
                      type: string
                    externalNameServer:
                      description: The same for clients outside Kubernetes.
                      type: string
                credentials:
                  description: "Where `accessKey` and `secretKey` are: a Secret, or a folder under `sluice dev`."
                  type: string
                tls:
                  description: What a client needs if the broker has `spec.tls`.
                  type: object
                  required:
                    - trusted
                    - names
                  properties:
                    trusted:
                      type: array
                      description: The certificates to trust, in PEM.
                      items:
                        type: string
                    names:
                      type: string
                      description: The names in the broker's certificate.
                keyVersion:
                  description: The `keyVersion` that the Secret has, if it was generated.
                  type: integer
                  format: int64
                nextKeyAccepted:
                  description: "While there is a next key, such as the Secret's `nextSecretKey`: whether the members accept it."
                  type: boolean
                oldKeysExpireAt:
                  description: When the last key that has left the Secret stops working.
                  type: string
                  format: date-time
              description: What the operator last saw.
              default:
                observedGeneration: -1
