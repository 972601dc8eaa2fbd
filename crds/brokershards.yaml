# Generated from operator/api by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: brokershards.sluice.dev
spec:
  group: sluice.dev
  scope: Namespaced
  names:
    kind: BrokerShard
    listKind: BrokerShardList
    plural: brokershards
    singular: brokershard
    categories:
      - sluice
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - name: Epoch
          type: integer
          jsonPath: .spec.epoch
        - name: Master
          type: string
          jsonPath: .spec.master.name
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          required:
            - spec
          description: The operator's record of one shard's epoch, master and in-sync set. Do not edit it, and keep it as long as the volumes.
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
                - epoch
                - version
                - inSync
              description: The record. The operator changes it by compare-and-swap.
              properties:
                epoch:
                  type: integer
                  minimum: 0
                  description: Rises with every election.
                  format: int64
                version:
                  type: integer
                  minimum: 0
                  description: Rises with every change to this record.
                  format: int64
                master:
                  description: Absent during an election.
                  type: object
                  required:
                    - name
                    - incarnation
                    - host
                    - replicationPort
                    - remotingPort
                  properties:
                    name:
                      type: string
                      maxLength: 253
                      description: The member.
                    incarnation:
                      type: string
                      maxLength: 253
                      description: The one run of its process that holds the epoch.
                    host:
                      type: string
                      maxLength: 253
                      description: Where its replicas reach it.
                    replicationPort:
                      type: integer
                      minimum: 0
                      maximum: 65535
                      description: The port that its replicas copy the log from.
                      format: int64
                    remotingPort:
                      type: integer
                      minimum: 0
                      maximum: 65535
                      description: The port that clients are forwarded to while a member is of release 0.1.
                      format: int64
                inSync:
                  maxItems: 9
                  type: array
                  description: The disks that each hold every acknowledged write. If it is empty and there is no `quorum`, an election waits for every disk.
                  items:
                    type: object
                    required:
                      - name
                      - diskId
                    properties:
                      name:
                        type: string
                        maxLength: 253
                        description: The member that had the disk.
                      diskId:
                        type: string
                        maxLength: 253
                        description: Identity of the data on the disk. A wiped disk gets a new one.
                quorum:
                  description: Takes the place of `inSync` while writes wait for only some of the in-sync set.
                  type: object
                  required:
                    - inSync
                    - size
                  properties:
                    inSync:
                      maxItems: 9
                      type: array
                      description: The in-sync set.
                      items:
                        type: object
                        required:
                          - name
                          - diskId
                        properties:
                          name:
                            type: string
                            maxLength: 253
                            description: The member that had the disk.
                          diskId:
                            type: string
                            maxLength: 253
                            description: Identity of the data on the disk. A wiped disk gets a new one.
                    size:
                      type: integer
                      minimum: 1
                      description: How many of its disks hold each acknowledged write.
                      format: int64
                missedElection:
                  description: The disks of the in-sync set that were out of reach in the last election, until the set next changes.
                  maxItems: 9
                  type: array
                  items:
                    type: object
                    required:
                      - name
                      - diskId
                    properties:
                      name:
                        type: string
                        maxLength: 253
                        description: The member that had the disk.
                      diskId:
                        type: string
                        maxLength: 253
                        description: Identity of the data on the disk. A wiped disk gets a new one.
                forcedPromotion:
                  description: The last use of `sluice promote --accept-data-loss`.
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
                outOfSync:
                  description: The last disks of the members that have left the in-sync set. One that returns with an empty volume reports it.
                  maxItems: 9
                  type: array
                  items:
                    type: object
                    required:
                      - name
                      - diskId
                    properties:
                      name:
                        type: string
                        maxLength: 253
                        description: The member that had the disk.
                      diskId:
                        type: string
                        maxLength: 253
                        description: Identity of the data on the disk. A wiped disk gets a new one.
                removal:
                  description: Set when the shard is drained, until it has come back and dropped what was deleted meanwhile.
                  type: object
                  required:
                    - logOffsets
                  properties:
                    logOffsets:
                      type: object
                      description: Where each shard's log ended when this one was removed.
                      additionalProperties:
                        type: integer
                        minimum: 0
                        format: int64
