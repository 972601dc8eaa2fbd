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
          required: []
          x-kubernetes-validations:
            - rule: size(self.metadata.name) <= 40 && self.metadata.name.matches('^[a-z][-a-z0-9]*$')
              message: 'metadata.name must have at most 40 characters: a lower-case letter, then letters, digits and "-"'
          description: A replicated message broker that speaks RocketMQ's remoting protocol.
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
                - rule: "!has(self.scheduler) || self.scheduler.queueType != 'Custom'"
                  message: "scheduler.queueType cannot be Custom: a broker has no module"
              properties:
                shards:
                  default: 1
                  description: "Each shard is a master and its replicas: one RocketMQ broker name."
                  type: integer
                  minimum: 1
                  maximum: 32
                  x-kubernetes-validations:
                    - rule: self >= oldSelf
                      message: "shards cannot be lowered: a removed shard may hold unread messages"
                  format: int64
                replicasPerShard:
                  default: 3
                  description: Members of each shard, the master included. It can be raised but not lowered.
                  type: integer
                  minimum: 1
                  maximum: 9
                  x-kubernetes-validations:
                    - rule: self >= oldSelf
                      message: "replicasPerShard cannot be lowered: a removed member may hold acknowledged messages"
                  format: int64
                replication:
                  description: When a send is acknowledged. Changes restart nothing.
                  default: {}
                  type: object
                  properties:
                    mode:
                      default: Sync
                      description: "`Sync` acknowledges a send once every in-sync replica has it. `Async` does not wait, so a failover can lose acknowledged messages."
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
                      pattern: ^\+?(([0-9]+\.?[0-9]*|\.[0-9]+)(ns|us|µs|ms|s|m|h))+$
                      x-kubernetes-validations:
                        - rule: duration(self) >= duration('1ms') && duration(self) <= duration('1h')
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
                  x-kubernetes-validations:
                    - rule: "!has(self.size) || !has(oldSelf.size) || quantity(string(self.size)).compareTo(quantity(string(oldSelf.size))) == 0"
                      message: "size cannot be changed: volumes are not resized"
                    - rule: "has(self.storageClassName) ? has(oldSelf.storageClassName) && self.storageClassName == oldSelf.storageClassName : !has(oldSelf.storageClassName)"
                      message: "storageClassName cannot be changed: volumes are not moved"
                  properties:
                    size:
                      default: 10Gi
                      description: The size of each member's volume. Fixed once created.
                      x-kubernetes-validations:
                        - rule: quantity(string(self)).compareTo(quantity('1Mi')) >= 0 && quantity(string(self)).compareTo(quantity('1Pi')) <= 0
                          message: must be from 1Mi to 1Pi
                      maxLength: 32
                      pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      minimum: 0
                      x-kubernetes-int-or-string: true
                    storageClassName:
                      description: The volumes' StorageClass. Left out, it is the cluster's default. Fixed once created.
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    flush:
                      default: Sync
                      description: "`Sync` flushes a message to disk before it is acknowledged."
                      type: string
                      enum:
                        - Sync
                        - Async
                    retention:
                      default: 72h
                      description: Messages are deleted after this long, read or not. A filling volume frees consumed ones sooner.
                      type: string
                      maxLength: 32
                      pattern: ^\+?(([0-9]+\.?[0-9]*|\.[0-9]+)(ns|us|µs|ms|s|m|h))+$
                      x-kubernetes-validations:
                        - rule: duration(self) >= duration('1s') && duration(self) <= duration('876000h')
                          message: must be from 1s to 876000h
                    whenFull:
                      default: Reject
                      description: When unread messages fill the volume, `Reject` refuses sends and `DropOldest` deletes the oldest.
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
                            pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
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
                            description: The topics that it may manage with mqadmin, and also send to and consume. `*` stands for any text.
                            maxItems: 64
                            type: array
                            items:
                              type: string
                              maxLength: 255
                              pattern: ^[-%|*A-Za-z0-9_]+$
                tls:
                  description: TLS on the client ports.
                  type: object
                  required:
                    - secretName
                  properties:
                    secretName:
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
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
                image:
                  description: The pods' image, built from Sluice's. Left out, it is the operator's own.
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
                      description: Slots for running calls in the default executor of each pod.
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
                      description: The share of queues and handlers kept for reads. With 0, the tuner splits them if there is need.
                      type: number
                      minimum: 0
                      maximum: 1
                    scanRatio:
                      default: 0
                      description: The share of the read queues and handlers kept for scans.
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
                      description: What each pod is guaranteed.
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
                    reason:
                      type: string
                      description: Why the sizes are what they are.
                    pastKnee:
                      description: Executors where more handlers were tried and finished no more calls.
                      type: array
                      items:
                        type: string
                    limit:
                      description: The bottleneck that no size relieves.
                      type: object
                      required:
                        - cause
                        - evidence
                        - remedy
                      properties:
                        cause:
                          type: string
                          enum:
                            - Memory
                            - Cpu
                            - Workers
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
                    replicasNeeded:
                      description: The pods that an RpcCluster's load calls for.
                      type: integer
                      minimum: 0
                      format: int64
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
                        description: The members that hold every acknowledged message.
                        items:
                          type: string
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
              description: What the operator last saw.
              default:
                observedGeneration: -1
