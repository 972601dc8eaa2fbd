# Generated from operator/api by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rpcclusters.sluice.dev
spec:
  group: sluice.dev
  scope: Namespaced
  names:
    kind: RpcCluster
    listKind: RpcClusterList
    plural: rpcclusters
    singular: rpccluster
    categories:
      - sluice
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
        scale:
          specReplicasPath: .spec.replicas
          statusReplicasPath: .status.replicas
          labelSelectorPath: .status.selector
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
        - name: Workers
          type: integer
          jsonPath: .status.tuning.workers
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
        - name: Endpoint
          type: string
          jsonPath: .status.endpoints.http
          priority: 1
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
            - rule: size(self.metadata.name) <= 40 && self.metadata.name.matches('^[a-z][-a-z0-9]*$')
              message: 'metadata.name must have at most 40 characters: a lower-case letter, then letters, digits and "-"'
          description: Serves the functions of a JavaScript module by JSON-RPC 2.0, HTTP routes and gRPC.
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
                - module
              x-kubernetes-validations:
                - rule: has(self.broker) || !has(self.methods) || self.methods.all(name, !has(self.methods[name].subscribe))
                  message: a method subscribes, so give broker.name
              description: What should run.
              properties:
                replicas:
                  default: 1
                  description: The number of pods.
                  type: integer
                  minimum: 0
                  maximum: 500
                  format: int64
                module:
                  type: object
                  x-kubernetes-validations:
                    - rule: "[has(self.inline), has(self.configMap), has(self.path)].exists_one(given, given)"
                      message: give exactly one of inline, configMap and path
                    - rule: has(self.inline) || !(has(self.language) || has(self.proto))
                      message: language and proto go only with inline
                  description: "The code to serve: functions that are its methods, or an HTTP application. A change rolls the pods."
                  properties:
                    inline:
                      description: The source of an ES module.
                      type: string
                      minLength: 1
                      maxLength: 262144
                    language:
                      description: Of `inline`. Left out, it is JavaScript.
                      type: string
                      enum:
                        - JavaScript
                        - TypeScript
                    proto:
                      description: "With `inline`: the source of a .proto file to serve by gRPC."
                      type: string
                      minLength: 1
                      maxLength: 262144
                    configMap:
                      description: A ConfigMap whose keys become files, so they may import each other. Its `.proto` files are served by gRPC.
                      type: object
                      required:
                        - name
                      properties:
                        name:
                          type: string
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          description: A ConfigMap in the same namespace.
                        key:
                          description: The key that holds the module. Left out, it is the only key, or else `index.mjs`, `index.js` or `index.ts`.
                          type: string
                          maxLength: 253
                          pattern: ^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*$
                    path:
                      description: A file in `image`, relative to its WORKDIR. Under `sluice dev` it is on disk, relative to the manifest.
                      type: string
                      minLength: 1
                      maxLength: 4096
                methods:
                  description: Settings of methods, by name. They override those in the code. A method with none is a normal read.
                  type: object
                  maxProperties: 256
                  additionalProperties:
                    type: object
                    properties:
                      access:
                        description: Which queues it waits in when `readRatio` splits them. Normally `Read`.
                        type: string
                        enum:
                          - Read
                          - Write
                          - Scan
                      priority:
                        description: Which executor runs it. Normally `Normal`.
                        type: string
                        enum:
                          - Normal
                          - High
                          - Replication
                          - MetaTransition
                      executor:
                        description: A named executor that runs it, in place of its priority's.
                        type: string
                        maxLength: 200
                      maxConcurrency:
                        description: The most of its calls that run at once in a pod. They wait in an executor of their own.
                        type: integer
                        minimum: 1
                        maximum: 65536
                        format: int64
                      exclusive:
                        description: Whether each of its calls has a worker to itself.
                        type: boolean
                      idempotent:
                        description: Whether a call that was lost with its worker may be run again.
                        type: boolean
                      route:
                        description: An HTTP method and path that also serve it, such as `GET /users/:id`. For an application, it says which requests these settings are for.
                        type: string
                        maxLength: 512
                        pattern: ^(GET|POST|PUT|PATCH|DELETE) \/\S*$
                      raw:
                        description: Whether its route's body is left unread, for the method to take from `context.request`.
                        type: boolean
                      maxBodyBytes:
                        description: The largest body of a raw route, or of an application's. Left out, it is 4 MiB for the first, and unlimited for the second.
                        type: integer
                        minimum: 0
                        format: int64
                      anonymous:
                        description: Whether its route is served without a token of `spec.auth`.
                        type: boolean
                      visibility:
                        description: "How clients may call it: by any protocol, only by its `route`, or not at all. Normally `Public`. A method that subscribes is normally `Private`, or `RouteOnly` if it has a route."
                        type: string
                        enum:
                          - Public
                          - RouteOnly
                          - Private
                      timeout:
                        description: Its deadline, waiting included.
                        type: string
                        maxLength: 32
                        pattern: ^\+?(([0-9]+\.?[0-9]*|\.[0-9]+)(ns|us|µs|ms|s|m|h|d))+$
                        x-kubernetes-validations:
                          - rule: "[double(int(duration(self.replace('d', 'h')))) + (double(int(duration(self.replace('d', 'h')))) - double(int(duration(self.replace('d', 'm'))))) / 59.0 * 1380.0].all(ns, ns >= 1e6 && ns <= 86400000e6)"
                            message: must be from 1ms to 24h
                      subscribe:
                        description: Calls it for each message of a topic of `broker`.
                        type: object
                        required:
                          - topic
                        x-kubernetes-validations:
                          - rule: "!has(self.tags) || !has(self.sql)"
                            message: give tags or sql, not both
                        properties:
                          topic:
                            type: string
                            maxLength: 127
                            pattern: ^[-|A-Za-z0-9_][-%|A-Za-z0-9_]*$
                            description: The topic's name in RocketMQ.
                          group:
                            description: The consumer group. Left out, it is NAME-METHOD.
                            type: string
                            maxLength: 120
                            pattern: ^[-|A-Za-z0-9_][-%|A-Za-z0-9_]*$
                          tags:
                            description: Only messages with one of these tags, such as `paid || refunded`.
                            type: string
                            maxLength: 4096
                          sql:
                            description: Only messages that match this SQL92 filter.
                            type: string
                            maxLength: 4096
                workers:
                  description: Workers in each pod. They run the module, many calls each.
                  default: {}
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
                    isolation:
                      default: Thread
                      description: What a worker is. Only `Process` contains native crashes and calls that never return.
                      type: string
                      enum:
                        - Thread
                        - Process
                    maxMemory:
                      description: A worker that uses more is replaced. Left out, it follows the pod's memory limit.
                      x-kubernetes-validations:
                        - rule: quantity(string(self)).compareTo(quantity('32Mi')) >= 0 && quantity(string(self)).compareTo(quantity('1Ti')) <= 0
                          message: must be from 32Mi to 1Ti
                      maxLength: 32
                      pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      minimum: 0
                      x-kubernetes-int-or-string: true
                env:
                  description: The module's environment variables, as a container has them.
                  maxItems: 256
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - name
                  items:
                    type: object
                    required:
                      - name
                    x-kubernetes-validations:
                      - rule: "!has(self.value) || !has(self.valueFrom)"
                        message: give value or valueFrom, not both
                    properties:
                      name:
                        type: string
                        maxLength: 253
                        pattern: ^[ -<>-~]+$
                        description: Its name.
                      value:
                        description: Its value. `$(NAME)` stands for an earlier variable.
                        type: string
                        maxLength: 32768
                      valueFrom:
                        description: Where its value is.
                        type: object
                        x-kubernetes-validations:
                          - rule: has(self.secretKeyRef) != has(self.configMapKeyRef)
                            message: give exactly one of secretKeyRef and configMapKeyRef
                        properties:
                          secretKeyRef:
                            description: A key of a Secret.
                            type: object
                            required:
                              - name
                              - key
                            properties:
                              name:
                                type: string
                                maxLength: 253
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                description: Its name, in the same namespace.
                              optional:
                                description: Whether it may be missing.
                                type: boolean
                              key:
                                type: string
                                maxLength: 253
                                pattern: ^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*$
                                description: The key.
                          configMapKeyRef:
                            description: A key of a ConfigMap.
                            type: object
                            required:
                              - name
                              - key
                            properties:
                              name:
                                type: string
                                maxLength: 253
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                description: Its name, in the same namespace.
                              optional:
                                description: Whether it may be missing.
                                type: boolean
                              key:
                                type: string
                                maxLength: 253
                                pattern: ^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*$
                                description: The key.
                envFrom:
                  description: Secrets and ConfigMaps whose keys all become environment variables.
                  maxItems: 256
                  type: array
                  items:
                    type: object
                    x-kubernetes-validations:
                      - rule: has(self.secretRef) != has(self.configMapRef)
                        message: give exactly one of secretRef and configMapRef
                    properties:
                      prefix:
                        description: Put before each key.
                        type: string
                        maxLength: 253
                        pattern: ^[ -<>-~]+$
                      secretRef:
                        description: A Secret.
                        type: object
                        required:
                          - name
                        properties:
                          name:
                            type: string
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            description: Its name, in the same namespace.
                          optional:
                            description: Whether it may be missing.
                            type: boolean
                      configMapRef:
                        description: A ConfigMap.
                        type: object
                        required:
                          - name
                        properties:
                          name:
                            type: string
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            description: Its name, in the same namespace.
                          optional:
                            description: Whether it may be missing.
                            type: boolean
                auth:
                  description: Left out, anyone who can reach the Service may call it.
                  type: object
                  required:
                    - secretName
                  properties:
                    secretName:
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      description: A Secret with a key for each caller, whose value is its bearer token.
                cors:
                  description: Lets web pages of other origins call it.
                  type: object
                  required:
                    - origins
                  x-kubernetes-validations:
                    - rule: "!has(self.credentials) || !self.credentials || !('*' in self.origins)"
                      message: credentials need named origins, not *
                  properties:
                    origins:
                      minItems: 1
                      maxItems: 64
                      type: array
                      description: The origins whose pages may call, such as `https://shop.example`, or `*` for any.
                      items:
                        type: string
                        maxLength: 300
                        pattern: ^(\*|[A-Za-z][A-Za-z0-9+.-]*:\/\/[^\s/*?#@]+\/?)$
                    credentials:
                      description: Whether those pages may send cookies.
                      type: boolean
                    exposeHeaders:
                      description: Headers of a response that those pages may read, besides the usual ones.
                      maxItems: 64
                      type: array
                      items:
                        type: string
                        maxLength: 100
                        pattern: ^[\w.-]+$
                accessLog:
                  description: Whether each call is logged. It changes live.
                  type: boolean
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
                broker:
                  description: Where methods subscribe and publish.
                  type: object
                  required:
                    - name
                  properties:
                    name:
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      description: A BrokerCluster.
                    namespace:
                      description: The broker's namespace. Left out, it is this resource's.
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    secretName:
                      description: A Secret in this resource's namespace, with the keys of one of the broker's users. A broker in another namespace needs it. Left out, it is the broker's client Secret.
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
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
                replicas:
                  description: The pods that exist, for the scale subresource.
                  type: integer
                  minimum: 0
                  format: int64
                replacements:
                  description: The last five workers that were lost to a fault, the oldest first.
                  type: array
                  items:
                    type: object
                    required:
                      - time
                      - member
                      - worker
                      - reason
                      - methods
                      - message
                    properties:
                      time:
                        type: string
                        format: date-time
                        description: When it was lost.
                      member:
                        type: string
                        description: Its pod.
                      worker:
                        type: string
                        description: Its name in that pod.
                      reason:
                        type: string
                        enum:
                          - WorkerCrashed
                          - WorkerStuck
                          - WorkerOverMemory
                        description: It crashed, kept its thread too long, or outgrew its memory.
                      methods:
                        type: array
                        description: The method whose code had its thread, or else those that had calls running on it.
                        items:
                          type: string
                      message:
                        type: string
                        description: The cause, for people.
                selector:
                  description: Their label selector, for autoscalers.
                  type: string
                endpoints:
                  description: Addresses for clients.
                  type: object
                  required:
                    - http
                    - webSocket
                    - grpc
                  properties:
                    http:
                      type: string
                      description: The URL for JSON-RPC by POST.
                    webSocket:
                      type: string
                      description: The URL for JSON-RPC by WebSocket.
                    grpc:
                      type: string
                      description: The address for gRPC.
              description: What the operator last saw.
              default:
                observedGeneration: -1
