# Generated from operator/api by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: brokerclusters.sluice.dev
spec:
  group: sluice.dev
  scope: Namespaced
  names:
    kind: BrokerCluster
    listKind: BrokerClusterList
    plural: brokerclusters
    singular: brokercluster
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
        - name: Members
          type: string
          jsonPath: .status.readyMembers
        - name: Handlers
          type: integer
          jsonPath: .status.tuning.handlers
        - name: IO
          type: integer
          jsonPath: .status.tuning.ioThreads
        - name: Master
          type: string
          jsonPath: .status.shards[0].master
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
        - name: Endpoint
          type: string
          jsonPath: .status.endpoints.nameServer
          priority: 1
        - name: Message
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].message
          priority: 1
      schema:
        openAPIV3Schema:
          type: object
          x-kubernetes-validations:
            - rule: size(self.metadata.name) <= 40 && self.metadata.name.matches('^[a-z][-a-z0-9]*$')
              message: 'metadata.name must have at most 40 characters: a lower-case letter, then letters, digits and "-"'
            - rule: quantity(string(self.spec.storage.size)).compareTo(quantity(string(oldSelf.spec.storage.size))) >= 0 || (has(oldSelf.status) && has(oldSelf.status.volumeSize) && quantity(string(self.spec.storage.size)).compareTo(quantity(oldSelf.status.volumeSize)) >= 0) || (has(oldSelf.status) && has(oldSelf.status.boundVolumes) && oldSelf.status.boundVolumes == 0)
              message: "spec.storage.size cannot be lowered: volumes do not shrink"
            - rule: "(has(self.spec.storage.storageClassName) ? self.spec.storage.storageClassName : '') == (has(oldSelf.spec.storage.storageClassName) ? oldSelf.spec.storage.storageClassName : '') || (has(oldSelf.status) && has(oldSelf.status.boundVolumes) && oldSelf.status.boundVolumes == 0)"
              message: "spec.storage.storageClassName cannot be changed unless status.boundVolumes is 0: volumes are not moved"
          description: A replicated message broker that speaks RocketMQ's remoting protocol and gRPC API.
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              description: What should run.
              default: {}
              type: object
              x-kubernetes-validations:
                - rule: "!has(self.replication) || !has(self.replication.minInSync) || self.replication.minInSync <= self.replicasPerShard"
                  message: replication.minInSync must not be above replicasPerShard
                - rule: "!has(self.external) || !has(self.external.addresses) || size(self.external.addresses) >= self.shards"
                  message: external.addresses needs an address for each shard
                - rule: "!has(self.scheduler) || self.scheduler.queueType != 'Custom'"
                  message: "scheduler.queueType cannot be Custom: a broker has no module"
                - rule: oldSelf.hasValue() || !has(self.external) || self.external.type == 'ClusterIP' || (has(self.external.allowPlaintext) && self.external.allowPlaintext) || (has(self.tls) && self.tls.mode == 'Required') || (has(self.external.sourceRanges) && size(self.external.sourceRanges) > 0 && self.external.sourceRanges.all(range, range.matches('^ *[0-9A-Fa-f.:]+[/]([89]|[1-9][0-9]|1[0-2][0-9]) *$')))
                  message: "a plaintext listener would be open to anyone: set spec.tls with the mode Required, or give a LoadBalancer sourceRanges of /8 or narrower, or set external.allowPlaintext: true if the network is private"
                  optionalOldSelf: true
                - rule: "!has(self.external) || self.external.type == 'ClusterIP' || (has(self.external.allowPlaintext) && self.external.allowPlaintext) || (has(self.tls) && self.tls.mode == 'Required') || (has(self.external.sourceRanges) && size(self.external.sourceRanges) > 0 && self.external.sourceRanges.all(range, range.matches('^ *[0-9A-Fa-f.:]+[/]([89]|[1-9][0-9]|1[0-2][0-9]) *$'))) || !(!has(oldSelf.external) || oldSelf.external.type == 'ClusterIP' || (has(oldSelf.external.allowPlaintext) && oldSelf.external.allowPlaintext) || (has(oldSelf.tls) && oldSelf.tls.mode == 'Required') || (has(oldSelf.external.sourceRanges) && size(oldSelf.external.sourceRanges) > 0 && oldSelf.external.sourceRanges.all(range, range.matches('^ *[0-9A-Fa-f.:]+[/]([89]|[1-9][0-9]|1[0-2][0-9]) *$'))))"
                  message: "a plaintext listener would be open to anyone: set spec.tls with the mode Required, or give a LoadBalancer sourceRanges of /8 or narrower, or set external.allowPlaintext: true if the network is private"
              properties:
                shards:
                  default: 1
                  description: "Each is a master and its replicas: one RocketMQ broker name. A removed one goes once it is drained."
                  type: integer
                  minimum: 1
                  maximum: 32
                  format: int64
                replicasPerShard:
                  default: 3
                  description: Members of each shard, the master included. Removed ones go once enough others are in sync.
                  type: integer
                  minimum: 1
                  maximum: 9
                  format: int64
                replication:
                  description: When a send is acknowledged. Changes restart nothing.
                  default: {}
                  type: object
                  properties:
                    mode:
                      default: Sync
                      description: "`Sync` acknowledges a send once a quorum of the in-sync members has it: `minInSync` of them, and at least 2 if there are 2. `Async` does not wait, so a failover can lose acknowledged messages."
                      type: string
                      enum:
                        - Sync
                        - Async
                    minInSync:
                      description: The fewest in-sync members, the master included, that take writes. Left out, it is 2, or 1 with one replica.
                      type: integer
                      minimum: 1
                      maximum: 9
                      format: int64
                    timeout:
                      default: 2500ms
                      description: How long a send waits for the replicas.
                      type: string
                      maxLength: 32
                      pattern: ^\+?(([0-9]+\.?[0-9]*|\.[0-9]+)(ns|us|µs|ms|s|m|h|d))+$
                      x-kubernetes-validations:
                        - rule: "[double(int(duration(self.replace('d', 'h')))) + (double(int(duration(self.replace('d', 'h')))) - double(int(duration(self.replace('d', 'm'))))) / 59.0 * 1380.0].all(ns, ns >= 1e6 && ns <= 3600000e6)"
                          message: must be from 1ms to 1h
                    onTimeout:
                      default: Error
                      description: "`Error` fails such a send. `RocketMQCodes` answers 10, 11 or 12, which stock clients return without an error."
                      type: string
                      enum:
                        - Error
                        - RocketMQCodes
                    catchUpRate:
                      default: 64Mi
                      description: Bytes a second by which a new or far-behind replica may close its gap while writes go on.
                      x-kubernetes-validations:
                        - rule: quantity(string(self)).compareTo(quantity('64Ki')) >= 0 && quantity(string(self)).compareTo(quantity('1Ti')) <= 0
                          message: must be from 64Ki to 1Ti
                      maxLength: 32
                      pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      minimum: 0
                      x-kubernetes-int-or-string: true
                storage:
                  description: The log on disk.
                  default: {}
                  type: object
                  properties:
                    size:
                      default: 10Gi
                      description: The size of each member's volume. It can grow, if the StorageClass lets it.
                      x-kubernetes-validations:
                        - rule: quantity(string(self)).compareTo(quantity('1Mi')) >= 0 && quantity(string(self)).compareTo(quantity('1Pi')) <= 0
                          message: must be from 1Mi to 1Pi
                      maxLength: 32
                      pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      minimum: 0
                      x-kubernetes-int-or-string: true
                    storageClassName:
                      description: The volumes' StorageClass. Left out, it is the cluster's default. Fixed once a volume is bound.
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    flush:
                      default: Sync
                      description: "`Sync` flushes a message to disk before it is acknowledged."
                      type: string
                      enum:
                        - Sync
                        - Async
                    retention:
                      default: 72h
                      description: Messages are deleted after this long, except dead letters and those that a declared or active group has yet to read. A Topic's own `retention` takes its place. A filling volume frees consumed ones sooner.
                      type: string
                      maxLength: 32
                      pattern: ^\+?(([0-9]+\.?[0-9]*|\.[0-9]+)(ns|us|µs|ms|s|m|h|d))+$
                      x-kubernetes-validations:
                        - rule: "[double(int(duration(self.replace('d', 'h')))) + (double(int(duration(self.replace('d', 'h')))) - double(int(duration(self.replace('d', 'm'))))) / 59.0 * 1380.0].all(ns, ns >= 1000e6 && ns <= 3153600000000e6)"
                          message: must be from 1s to 876000h
                    whenFull:
                      default: Reject
                      description: When unread messages fill the volume or a Topic's `maxSize`, `Reject` refuses sends to the topics that hold the space, and `DropOldest` deletes their oldest messages.
                      type: string
                      enum:
                        - Reject
                        - DropOldest
                    deletionPolicy:
                      default: Retain
                      description: Whether the volumes, BrokerShards and generated credentials outlive this resource.
                      type: string
                      enum:
                        - Retain
                        - Delete
                auth:
                  description: The Secret NAME-broker-client has a key that sends and consumes, and NAME-broker-admin one that administers.
                  default: {}
                  type: object
                  properties:
                    mode:
                      default: Required
                      description: "`Required` refuses unsigned requests. `Permissive` lets them send and consume, and counts them. `None` checks nothing."
                      type: string
                      enum:
                        - Required
                        - Permissive
                        - None
                    users:
                      description: More keys, each with its rights. List one of the two generated Secrets to change its rights.
                      maxItems: 100
                      type: array
                      x-kubernetes-validations:
                        - rule: self.all(a, self.exists_one(b, a.secretName == b.secretName))
                          message: each Secret may be listed only once
                      items:
                        type: object
                        required:
                          - secretName
                        properties:
                          secretName:
                            type: string
                            maxLength: 200
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            description: A Secret with `accessKey` and `secretKey`.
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
                            description: The consumer groups that are its own. Left out, it may use any that is nobody's. `*` stands for any text.
                            maxItems: 64
                            type: array
                            items:
                              type: string
                              maxLength: 255
                              pattern: ^[-%|*A-Za-z0-9_]+$
                          keyOverlap:
                            description: How long a key goes on working after it has left the Secret. Left out, it stops at once.
                            type: string
                            maxLength: 32
                            pattern: ^\+?(([0-9]+\.?[0-9]*|\.[0-9]+)(ns|us|µs|ms|s|m|h|d))+$
                            x-kubernetes-validations:
                              - rule: "[double(int(duration(self.replace('d', 'h')))) + (double(int(duration(self.replace('d', 'h')))) - double(int(duration(self.replace('d', 'm'))))) / 59.0 * 1380.0].all(ns, ns >= 0e6 && ns <= 2592000000e6)"
                                message: must be from 0s to 720h
                tls:
                  description: TLS on the client ports.
                  type: object
                  required:
                    - secretName
                  properties:
                    secretName:
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      description: A Secret with `tls.crt` and `tls.key`.
                    mode:
                      default: Required
                      description: "`Permissive` also takes plain connections, on the same ports."
                      type: string
                      enum:
                        - Required
                        - Permissive
                autoCreateTopics:
                  default: true
                  description: Whether a send to an unknown topic creates it.
                  type: boolean
                allowedNamespaces:
                  description: Other namespaces whose Topics and ConsumerGroups it takes, with any name that no tenant owns. `*` stands for all.
                  maxItems: 256
                  type: array
                  items:
                    type: string
                    maxLength: 63
                    pattern: ^(\*|[a-z0-9][-a-z0-9]*)$
                tenants:
                  description: The namespaces of teams, each with the names that it owns and how much it may have. They may have BrokerUsers.
                  maxItems: 128
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - namespace
                  items:
                    type: object
                    required:
                      - namespace
                    properties:
                      namespace:
                        type: string
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        description: The team's namespace.
                      topics:
                        description: The topics that it owns. Each is a whole name, or the beginning of one and `*`. Of the tenants that match a name, the longest match owns it.
                        maxItems: 64
                        type: array
                        items:
                          type: string
                          maxLength: 128
                          pattern: ^(\*|[-|A-Za-z0-9_][-%|A-Za-z0-9_]*\*?)$
                      groups:
                        description: The consumer groups that it owns. Each is a whole name, or the beginning of one and `*`. Of the tenants that match a name, the longest match owns it.
                        maxItems: 64
                        type: array
                        items:
                          type: string
                          maxLength: 128
                          pattern: ^(\*|[-|A-Za-z0-9_][-%|A-Za-z0-9_]*\*?)$
                      publish:
                        description: Others' topics that its users may send to. `*` stands for any text.
                        maxItems: 64
                        type: array
                        items:
                          type: string
                          maxLength: 255
                          pattern: ^[-%|*A-Za-z0-9_]+$
                      subscribe:
                        description: Others' topics that its users may consume and query. `*` stands for any text.
                        maxItems: 64
                        type: array
                        items:
                          type: string
                          maxLength: 255
                          pattern: ^[-%|*A-Za-z0-9_]+$
                      quota:
                        description: How much it may have. All its users share the rates.
                        default: {}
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
                          storage:
                            description: What its topics, retries and dead letters may take on each shard.
                            x-kubernetes-validations:
                              - rule: quantity(string(self)).compareTo(quantity('1Ki')) >= 0 && quantity(string(self)).compareTo(quantity('1Pi')) <= 0
                                message: must be from 1Ki to 1Pi
                            maxLength: 32
                            pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                            minimum: 0
                            x-kubernetes-int-or-string: true
                          topics:
                            default: 100
                            description: The most Topics that it may declare.
                            type: integer
                            minimum: 0
                            maximum: 5000
                            format: int64
                          queues:
                            default: 1024
                            description: The most queues that its Topics may have together.
                            type: integer
                            minimum: 0
                            maximum: 100000
                            format: int64
                          consumerGroups:
                            default: 200
                            description: The most ConsumerGroups that it may declare.
                            type: integer
                            minimum: 0
                            maximum: 5000
                            format: int64
                          brokerUsers:
                            default: 20
                            description: The most BrokerUsers that it may have.
                            type: integer
                            minimum: 0
                            maximum: 500
                            format: int64
                external:
                  description: A Service for each shard, for clients outside Kubernetes. Unless its type is `ClusterIP`, it needs `tls` in the mode `Required`, `sourceRanges` of /8 or narrower, or `allowPlaintext`.
                  type: object
                  x-kubernetes-validations:
                    - rule: self.type == 'LoadBalancer' || has(self.addresses) || (self.type == 'NodePort' && has(self.host))
                      message: "give addresses, or for NodePort a host: only a LoadBalancer has an address of its own"
                    - rule: "!has(self.sourceRanges) || self.type == 'LoadBalancer'"
                      message: sourceRanges go only with the type LoadBalancer
                  properties:
                    type:
                      default: LoadBalancer
                      description: Of the Services.
                      type: string
                      enum:
                        - LoadBalancer
                        - NodePort
                        - ClusterIP
                    host:
                      description: "With `NodePort`: a name or address that leads to the nodes."
                      type: string
                      maxLength: 253
                      pattern: ^([-.A-Za-z0-9]+|\[[:0-9A-Fa-f]+\])$
                    addresses:
                      description: What routes give for each shard, in order, in place of its Service's own address.
                      maxItems: 32
                      type: array
                      items:
                        type: string
                        maxLength: 260
                        pattern: ^([-.A-Za-z0-9]+|\[[:0-9A-Fa-f]+\]):([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5])$
                    annotations:
                      description: For the Services.
                      type: object
                      maxProperties: 64
                      additionalProperties:
                        type: string
                        maxLength: 16384
                    sourceRanges:
                      description: "With `LoadBalancer`: the CIDR ranges that may connect."
                      maxItems: 64
                      type: array
                      items:
                        type: string
                        maxLength: 64
                    allowPlaintext:
                      description: States that a `LoadBalancer` or `NodePort` may take plain connections from any address.
                      type: boolean
                image:
                  description: "The pods' image: any image beside an RpcCluster's `module.path`, and otherwise one built from Sluice's. Left out, it is the operator's own."
                  type: string
                  maxLength: 512
                  pattern: ^\S+$
                ioThreads:
                  description: Threads in each pod that read, decode, encode and write.
                  type: object
                  x-kubernetes-validations:
                    - rule: "!has(self.min) || !has(self.max) || self.min <= self.max"
                      message: min must not be above max
                  properties:
                    min:
                      description: The fewest that the tuner may use. Equal to `max`, it pins the count.
                      type: integer
                      minimum: 1
                      maximum: 64
                      format: int64
                    max:
                      description: The most that the tuner may use. Left out, it follows the pod's limits.
                      type: integer
                      minimum: 1
                      maximum: 64
                      format: int64
                scheduler:
                  description: Call queues and handlers. Changes restart nothing.
                  default: {}
                  type: object
                  properties:
                    type:
                      default: Simple
                      description: "`Simple` has an executor for each priority. `Fifo` has one queue and no priorities."
                      type: string
                      enum:
                        - Simple
                        - Fifo
                    handlers:
                      description: Slots for running calls in the default executor of each pod. With `min` equal to `max` and no `readRatio`, a broker's sends share them with its reads.
                      type: object
                      x-kubernetes-validations:
                        - rule: "!has(self.min) || !has(self.max) || self.min <= self.max"
                          message: min must not be above max
                      properties:
                        min:
                          description: The fewest that the tuner may use. Equal to `max`, it pins the count.
                          type: integer
                          minimum: 1
                          maximum: 65536
                          format: int64
                        max:
                          description: The most that the tuner may use. Left out, it follows the pod's limits.
                          type: integer
                          minimum: 1
                          maximum: 65536
                          format: int64
                    queueType:
                      default: Fifo
                      description: The order in which waiting calls are run or shed. `Custom` is the module's `CallQueue`.
                      type: string
                      enum:
                        - Fifo
                        - Deadline
                        - CoDel
                        - Fair
                        - Custom
                    handlerFactor:
                      default: 0.1
                      description: Call queues for each handler. 0 gives one shared queue.
                      type: number
                      minimum: 0
                      maximum: 1
                    readRatio:
                      default: 0
                      description: "The share of queues and handlers kept for reads. With 0, the tuner splits them: a service's if there is need, and a broker's from the start."
                      type: number
                      minimum: 0
                      maximum: 1
                    scanRatio:
                      default: 0
                      description: The share of the read queues and handlers kept for scans. A broker's scans are its reads from disk, long filter scans and queries.
                      type: number
                      minimum: 0
                      maximum: 1
                    maxQueueLength:
                      description: Calls that may wait in each queue of the default executor. Left out, it follows the handlers.
                      type: integer
                      minimum: 0
                      maximum: 1000000
                      format: int64
                    maxQueueBytes:
                      default: 64Mi
                      description: Bytes of unanswered calls that a pod holds before it refuses more.
                      x-kubernetes-validations:
                        - rule: quantity(string(self)).compareTo(quantity('1Ki')) >= 0 && quantity(string(self)).compareTo(quantity('1Ti')) <= 0
                          message: must be from 1Ki to 1Ti
                      maxLength: 32
                      pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      minimum: 0
                      x-kubernetes-int-or-string: true
                    executors:
                      description: "The executors beside `default`, by name: `priority`, `replication`, `metaTransition`, and any that methods name."
                      type: object
                      maxProperties: 32
                      additionalProperties:
                        type: object
                        properties:
                          handlers:
                            description: Its handlers. With 0, its calls go where they would without it.
                            type: integer
                            minimum: 0
                            maximum: 65536
                            format: int64
                          maxQueueLength:
                            description: Calls that may wait for it. Left out, it follows the handlers.
                            type: integer
                            minimum: 0
                            maximum: 1000000
                            format: int64
                tuning:
                  description: How handlers and threads are sized.
                  default: {}
                  type: object
                  properties:
                    mode:
                      default: Auto
                      description: "`Auto` resizes running pods, `Recommend` only says what it would do, and `Disabled` keeps the starting sizes."
                      type: string
                      enum:
                        - Auto
                        - Recommend
                        - Disabled
                resources:
                  description: Compute resources of each pod.
                  type: object
                  properties:
                    requests:
                      description: What each pod is guaranteed. Left out, it is the limit, or what the namespace's LimitRange gives, or else 100m and 128Mi (a broker 256Mi).
                      type: object
                      properties:
                        cpu:
                          description: CPU cores.
                          maxLength: 32
                          pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                          minimum: 0
                          x-kubernetes-preserve-unknown-fields: true
                        memory:
                          description: Memory.
                          maxLength: 32
                          pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                          minimum: 0
                          x-kubernetes-int-or-string: true
                        ephemeral-storage:
                          description: Scratch space and logs on the node.
                          maxLength: 32
                          pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                          minimum: 0
                          x-kubernetes-int-or-string: true
                    limits:
                      description: What each pod may use at most.
                      type: object
                      properties:
                        cpu:
                          description: CPU cores.
                          maxLength: 32
                          pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                          minimum: 0
                          x-kubernetes-preserve-unknown-fields: true
                        memory:
                          description: Memory.
                          maxLength: 32
                          pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                          minimum: 0
                          x-kubernetes-int-or-string: true
                        ephemeral-storage:
                          description: Scratch space and logs on the node.
                          maxLength: 32
                          pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                          minimum: 0
                          x-kubernetes-int-or-string: true
                podTemplate:
                  description: Overrides for the pods. A change replaces them.
                  type: object
                  properties:
                    metadata:
                      description: Added to the pods' metadata.
                      type: object
                      properties:
                        labels:
                          description: More labels.
                          type: object
                          maxProperties: 64
                          x-kubernetes-validations:
                            - rule: self.all(key, !key.startsWith('sluice.dev/') && !(key in ['app.kubernetes.io/name', 'app.kubernetes.io/instance', 'app.kubernetes.io/component', 'app.kubernetes.io/managed-by']))
                              message: "remove the labels that Sluice selects by: sluice.dev/*, and name, instance, component and managed-by of app.kubernetes.io"
                          additionalProperties:
                            type: string
                            maxLength: 16384
                        annotations:
                          description: As in a pod.
                          type: object
                          maxProperties: 64
                          additionalProperties:
                            type: string
                            maxLength: 16384
                    spec:
                      description: Merged into the pods' spec.
                      type: object
                      properties:
                        nodeSelector:
                          description: As in a pod.
                          type: object
                          maxProperties: 64
                          additionalProperties:
                            type: string
                            maxLength: 16384
                        affinity:
                          description: Added to the default anti-affinity, which prefers different nodes and zones.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        tolerations:
                          description: As in a pod.
                          maxItems: 64
                          type: array
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        topologySpreadConstraints:
                          description: In place of the default spread constraint and anti-affinity.
                          maxItems: 64
                          type: array
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        priorityClassName:
                          description: As in a pod.
                          type: string
                        runtimeClassName:
                          description: As in a pod.
                          type: string
                        schedulerName:
                          description: As in a pod.
                          type: string
                        serviceAccountName:
                          description: As in a pod.
                          type: string
                        automountServiceAccountToken:
                          description: Left out, pods get no token.
                          type: boolean
                        imagePullSecrets:
                          description: As in a pod.
                          maxItems: 64
                          type: array
                          items:
                            type: object
                            required:
                              - name
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              name:
                                type: string
                                maxLength: 253
                                description: Its name.
                        securityContext:
                          description: Merged into the default, field by field.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        terminationGracePeriodSeconds:
                          description: As in a pod.
                          type: integer
                          minimum: 3
                          format: int64
                        hostAliases:
                          description: As in a pod.
                          maxItems: 64
                          type: array
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        dnsConfig:
                          description: As in a pod.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        volumes:
                          description: More volumes.
                          maxItems: 64
                          type: array
                          items:
                            type: object
                            required:
                              - name
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              name:
                                type: string
                                maxLength: 253
                                description: Its name.
                        initContainers:
                          description: As in a pod.
                          maxItems: 64
                          type: array
                          items:
                            type: object
                            required:
                              - name
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              name:
                                type: string
                                maxLength: 253
                                description: Its name.
                        containers:
                          description: "Sidecars. One named `sluice` changes the main container: its `env` and `volumeMounts` are added, its `securityContext` is merged, and other fields replace."
                          maxItems: 64
                          type: array
                          items:
                            type: object
                            required:
                              - name
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              name:
                                type: string
                                maxLength: 253
                                description: Its name.
                networkPolicy:
                  description: Closes the control and replication ports to all but the operator and the members.
                  default: {}
                  type: object
                  properties:
                    enabled:
                      default: true
                      description: Whether the cluster has a NetworkPolicy.
                      type: boolean
                    clients:
                      description: Who may reach the client ports, as in a NetworkPolicy's `from`. Left out, anyone, unless another NetworkPolicy selects the pods.
                      minItems: 1
                      maxItems: 64
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                paused:
                  description: The operator then changes nothing and tunes nothing. Failover and the NetworkPolicy go on.
                  type: boolean
                hibernated:
                  description: Stops every pod. Volumes, addresses and credentials stay.
                  type: boolean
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
                readyMembers:
                  description: Ready members out of those wanted, such as `2/3`.
                  type: string
                members:
                  description: The members that exist now.
                  type: array
                  items:
                    type: object
                    required:
                      - name
                      - role
                      - ready
                    properties:
                      name:
                        type: string
                        description: The pod, or the process under `sluice dev`.
                      role:
                        type: string
                        enum:
                          - server
                          - master
                          - replica
                        description: What it does in its cluster.
                      ready:
                        type: boolean
                        description: Whether it takes traffic.
                      pid:
                        description: Its process id. Absent while the operator cannot reach it.
                        type: integer
                        minimum: 0
                        format: int64
                      startedAt:
                        description: When its process started.
                        type: string
                      threads:
                        description: Its threads that run JavaScript.
                        type: integer
                        minimum: 0
                        format: int64
                      control:
                        description: The address of its control channel.
                        type: string
                      metrics:
                        description: The URL of its metrics.
                        type: string
                tuning:
                  description: The sizes in force.
                  type: object
                  required:
                    - handlers
                    - ioThreads
                    - workers
                    - reason
                  properties:
                    handlers:
                      type: integer
                      minimum: 0
                      description: Handlers of the default executor in each pod.
                      format: int64
                    ioThreads:
                      type: integer
                      minimum: 0
                      description: IO threads in each pod.
                      format: int64
                    workers:
                      type: integer
                      minimum: 0
                      description: Workers in each pod. A broker has none.
                      format: int64
                    pinned:
                      description: The sizes that `sluice resize` has pinned.
                      type: array
                      items:
                        type: string
                    executors:
                      description: Handlers of the executors that the tuner has sized by name.
                      type: object
                      additionalProperties:
                        type: integer
                        minimum: 0
                        format: int64
                    scanShare:
                      description: The share of the time that a broker's scans may run, while the tuner holds them back for its sends.
                      type: number
                    reason:
                      type: string
                      description: Why the sizes are what they are.
                    pastKnee:
                      description: Executors where more handlers were tried and finished no more calls.
                      type: array
                      items:
                        type: string
                    limit:
                      description: The fault or the bottleneck that no size relieves.
                      type: object
                      required:
                        - cause
                        - evidence
                        - remedy
                      properties:
                        cause:
                          type: string
                          enum:
                            - Crashes
                            - Memory
                            - Cpu
                            - Workers
                            - Spinning
                            - IoThreads
                            - Disk
                            - Replica
                            - Client
                            - Dependency
                            - Handlers
                            - QueueBytes
                            - Bursts
                            - Errors
                            - Consumer
                          description: Its kind.
                        evidence:
                          type: string
                          description: What showed it.
                        remedy:
                          type: string
                          description: What would lift it.
                        member:
                          description: The member where it was seen.
                          type: string
                        method:
                          description: The method at fault, if one is.
                          type: string
                        losesCalls:
                          description: True if calls hang, time out or fail because of it.
                          type: boolean
                    secondLimit:
                      description: If there is both a fault that loses calls and a bottleneck, the one that is not `limit`.
                      type: object
                      required:
                        - cause
                        - evidence
                        - remedy
                      properties:
                        cause:
                          type: string
                          enum:
                            - Crashes
                            - Memory
                            - Cpu
                            - Workers
                            - Spinning
                            - IoThreads
                            - Disk
                            - Replica
                            - Client
                            - Dependency
                            - Handlers
                            - QueueBytes
                            - Bursts
                            - Errors
                            - Consumer
                          description: Its kind.
                        evidence:
                          type: string
                          description: What showed it.
                        remedy:
                          type: string
                          description: What would lift it.
                        member:
                          description: The member where it was seen.
                          type: string
                        method:
                          description: The method at fault, if one is.
                          type: string
                        losesCalls:
                          description: True if calls hang, time out or fail because of it.
                          type: boolean
                    replicasNeeded:
                      description: The pods that an RpcCluster's load calls for.
                      type: integer
                      minimum: 0
                      format: int64
                    backlog:
                      description: While a subscribed method is behind, how far, and whether more pods would help.
                      type: string
                    changes:
                      description: The last five changes, the oldest first.
                      type: array
                      items:
                        type: object
                        required:
                          - time
                          - message
                        properties:
                          time:
                            type: string
                            format: date-time
                            description: When it was made.
                          message:
                            type: string
                            description: Before, after and evidence.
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
                adminCredentials:
                  description: The same for the key that administers.
                  type: string
                unsignedClients:
                  description: In Permissive mode, the addresses that have lately connected without a signature.
                  type: array
                  items:
                    type: string
                shards:
                  description: The state of each shard.
                  type: array
                  items:
                    type: object
                    required:
                      - name
                      - epoch
                      - inSync
                      - replicas
                      - writable
                      - address
                    properties:
                      name:
                        type: string
                        description: The shard's BrokerShard, and its RocketMQ broker name.
                      epoch:
                        type: integer
                        minimum: 0
                        description: Rises with every election.
                        format: int64
                      master:
                        description: The member that takes writes. Absent during an election.
                        type: string
                      inSync:
                        type: array
                        description: The members that keep up with the master. Writes wait for a quorum of them.
                        items:
                          type: string
                      replicas:
                        type: integer
                        minimum: 0
                        description: The members that it has, or is getting.
                        format: int64
                      writable:
                        type: boolean
                        description: "Whether it takes sends: its master is in reach, with enough members in sync and a working disk that has room."
                      externalAddress:
                        description: The address that routes give to outside clients.
                        type: string
                      draining:
                        description: "Of a shard past `spec.shards`: what is left. It goes when all three are 0."
                        type: object
                        required:
                          - since
                        properties:
                          since:
                            type: string
                            format: date-time
                            description: When routes stopped offering it to producers.
                          unreadMessages:
                            description: Messages that some group has yet to consume.
                            type: integer
                            minimum: 0
                            format: int64
                          pendingTimers:
                            description: Delayed messages and retries that are not yet due.
                            type: integer
                            minimum: 0
                            format: int64
                          openTransactions:
                            description: Transactions that have not ended.
                            type: integer
                            minimum: 0
                            format: int64
                      address:
                        type: string
                        description: The address that routes give to clients. It outlives failovers.
                      forcedPromotion:
                        description: The last time that acknowledged messages may have been given up.
                        type: object
                        required:
                          - epoch
                          - member
                          - endOffset
                        properties:
                          epoch:
                            type: integer
                            minimum: 0
                            description: The epoch that it began.
                            format: int64
                          member:
                            type: string
                            maxLength: 253
                            description: The member that was promoted.
                          endOffset:
                            type: integer
                            minimum: 0
                            description: Where its log ended. Anything later was given up.
                            format: int64
                      storageHeldBy:
                        description: While its volumes are filling, what keeps them from being freed.
                        type: string
                conflicts:
                  description: Up to 16 consumer groups whose members subscribe to different messages.
                  type: array
                  items:
                    type: object
                    required:
                      - group
                      - message
                    properties:
                      group:
                        type: string
                        maxLength: 255
                        description: The consumer group.
                      message:
                        type: string
                        maxLength: 2000
                        description: Two of its members, and what each subscribes to.
                minInSync:
                  description: The `replication.minInSync` in force.
                  type: integer
                  minimum: 0
                  format: int64
                volumeSize:
                  description: The most that a volume claim asks for.
                  type: string
                  maxLength: 32
                boundVolumes:
                  description: The claims that have or had a volume, kept ones included.
                  type: integer
                  minimum: 0
                  format: int64
                deleting:
                  description: What deleted resources with the policy `Delete` had, until every shard has deleted it.
                  type: array
                  items:
                    type: object
                    required:
                      - kind
                      - name
                    properties:
                      kind:
                        type: string
                        enum:
                          - Topic
                          - ConsumerGroup
                        description: What it is.
                      name:
                        type: string
                        maxLength: 255
                        description: Its name in RocketMQ.
                      askedBy:
                        description: The namespace of the resource that was deleted.
                        type: string
                      doneOn:
                        description: The shards that have deleted it.
                        type: array
                        items:
                          type: string
              description: What the operator last saw.
              default:
                observedGeneration: -1
