import { z } from 'zod';
import { REPLACEMENT_REASONS } from '../../runtime/control/replacement.ts';
import { Conflict } from '../../runtime/control/report.ts';
import { Deletion } from '../../runtime/control/settings.ts';
import { ForcedPromotion } from '../../runtime/control/shard.ts';
import { CAUSES } from '../tuning/finding.ts';

const count = z.int().min(0);

export const Condition = z.object({
  type: z
    .enum([
      'Ready',
      'Reconciling',
      'Stalled',
      'Saturated',
      'Failing',
      'StoragePressure',
      'Colocated',
      'Exposed',
      'Isolated',
      'MixedSubscriptions',
    ])
    .describe('What the condition is about.'),
  status: z
    .enum(['True', 'False', 'Unknown'])
    .describe('Whether it holds. It is `Unknown` once the last operator has stopped.'),
  reason: z.string().describe('The cause, as one CamelCase word.'),
  message: z.string().describe('The cause, for people.'),
  observedGeneration: z.int().describe('The generation of the resource that it was judged at.'),
  lastTransitionTime: z.iso.datetime().describe('When `status` last changed.'),
});
export type Condition = z.infer<typeof Condition>;

export const BaseStatus = z.object({
  observedGeneration: z
    .int()
    .default(-1)
    .describe('The generation that this status describes. -1 before the first.'),
  operatorNamespace: z.string().optional().describe('Where the operator that wrote this has its Lease.'),
  conditions: z
    .array(Condition)
    .optional()
    .meta({
      description:
        'Ready, Reconciling and Stalled. A cluster also has Saturated and Isolated, an RpcCluster Failing, and a broker StoragePressure, Colocated, Exposed and MixedSubscriptions. A BrokerUser has Exposed.',
      'x-kubernetes-list-type': 'map',
      'x-kubernetes-list-map-keys': ['type'],
    }),
});
export type BaseStatus = z.infer<typeof BaseStatus>;

export const MemberStatus = z.object({
  name: z.string().describe('The pod, or the process under `sluice dev`.'),
  role: z.enum(['server', 'master', 'replica']).describe('What it does in its cluster.'),
  ready: z.boolean().describe('Whether it takes traffic.'),
  pid: count.optional().describe('Its process id. Absent while the operator cannot reach it.'),
  startedAt: z.string().optional().describe('When its process started.'),
  threads: count.optional().describe('Its threads that run JavaScript.'),
  control: z.string().optional().describe('The address of its control channel.'),
  metrics: z.string().optional().describe('The URL of its metrics.'),
});
export type MemberStatus = z.infer<typeof MemberStatus>;

const Limit = z.object({
  cause: z.enum(CAUSES).describe('Its kind.'),
  evidence: z.string().describe('What showed it.'),
  remedy: z.string().describe('What would lift it.'),
  member: z.string().optional().describe('The member where it was seen.'),
  method: z.string().optional().describe('The method at fault, if one is.'),
  losesCalls: z.boolean().optional().describe('True if calls hang, time out or fail because of it.'),
});
export type Limit = z.infer<typeof Limit>;

export const TuningStatus = z.object({
  handlers: count.describe('Handlers of the default executor in each pod.'),
  ioThreads: count.describe('IO threads in each pod.'),
  workers: count.describe('Workers in each pod. A broker has none.'),
  pinned: z.array(z.string()).optional().describe('The sizes that `sluice resize` has pinned.'),
  executors: z
    .record(z.string(), count)
    .optional()
    .describe('Handlers of the executors that the tuner has sized by name.'),
  scanShare: z
    .number()
    .optional()
    .describe(
      "The share of the time that a broker's scans may run, while the tuner holds them back for its sends.",
    ),
  reason: z.string().describe('Why the sizes are what they are.'),
  pastKnee: z
    .array(z.string())
    .optional()
    .describe('Executors where more handlers were tried and finished no more calls.'),
  limit: Limit.optional().describe('The fault or the bottleneck that no size relieves.'),
  secondLimit: Limit.optional().describe(
    'If there is both a fault that loses calls and a bottleneck, the one that is not `limit`.',
  ),
  replicasNeeded: count.optional().describe("The pods that an RpcCluster's load calls for."),
  backlog: z
    .string()
    .optional()
    .describe('While a subscribed method is behind, how far, and whether more pods would help.'),
  changes: z
    .array(
      z.object({
        time: z.iso.datetime().describe('When it was made.'),
        message: z.string().describe('Before, after and evidence.'),
      }),
    )
    .optional()
    .describe('The last five changes, the oldest first.'),
});
export type TuningStatus = z.infer<typeof TuningStatus>;

export const ShardStatus = z.object({
  name: z.string().describe("The shard's BrokerShard, and its RocketMQ broker name."),
  epoch: count.describe('Rises with every election.'),
  master: z.string().optional().describe('The member that takes writes. Absent during an election.'),
  inSync: z
    .array(z.string())
    .describe('The members that keep up with the master. Writes wait for a quorum of them.'),
  replicas: count.describe('The members that it has, or is getting.'),
  writable: z
    .boolean()
    .describe(
      'Whether it takes sends: its master is in reach, with enough members in sync and a working disk that has room.',
    ),
  externalAddress: z.string().optional().describe('The address that routes give to outside clients.'),
  draining: z
    .object({
      since: z.iso.datetime().describe('When routes stopped offering it to producers.'),
      unreadMessages: count.optional().describe('Messages that some group has yet to consume.'),
      pendingTimers: count.optional().describe('Delayed messages and retries that are not yet due.'),
      openTransactions: count.optional().describe('Transactions that have not ended.'),
    })
    .optional()
    .describe('Of a shard past `spec.shards`: what is left. It goes when all three are 0.'),
  address: z.string().describe('The address that routes give to clients. It outlives failovers.'),
  forcedPromotion: ForcedPromotion.optional().describe(
    'The last time that acknowledged messages may have been given up.',
  ),
  storageHeldBy: z
    .string()
    .optional()
    .describe('While its volumes are filling, what keeps them from being freed.'),
});
export type ShardStatus = z.infer<typeof ShardStatus>;

const CommonClusterStatus = BaseStatus.extend({
  readyMembers: z.string().optional().describe('Ready members out of those wanted, such as `2/3`.'),
  members: z.array(MemberStatus).optional().describe('The members that exist now.'),
  tuning: TuningStatus.optional().describe('The sizes in force.'),
});

const ReplacementStatus = z.object({
  time: z.iso.datetime().describe('When it was lost.'),
  member: z.string().describe('Its pod.'),
  worker: z.string().describe('Its name in that pod.'),
  reason: z
    .enum(REPLACEMENT_REASONS)
    .describe('It crashed, kept its thread too long, or outgrew its memory.'),
  methods: z
    .array(z.string())
    .describe('The method whose code had its thread, or else those that had calls running on it.'),
  message: z.string().describe('The cause, for people.'),
});
export type ReplacementStatus = z.infer<typeof ReplacementStatus>;

export const RpcClusterStatus = CommonClusterStatus.extend({
  replicas: count.optional().describe('The pods that exist, for the scale subresource.'),
  replacements: z
    .array(ReplacementStatus)
    .optional()
    .describe('The last five workers that were lost to a fault, the oldest first.'),
  selector: z.string().optional().describe('Their label selector, for autoscalers.'),
  endpoints: z
    .object({
      http: z.string().describe('The URL for JSON-RPC by POST.'),
      webSocket: z.string().describe('The URL for JSON-RPC by WebSocket.'),
      grpc: z.string().describe('The address for gRPC.'),
    })
    .optional()
    .describe('Addresses for clients.'),
});
export type RpcClusterStatus = z.infer<typeof RpcClusterStatus>;

const PendingDeletion = Deletion.extend({
  askedBy: z.string().optional().describe('The namespace of the resource that was deleted.'),
  doneOn: z.array(z.string()).optional().describe('The shards that have deleted it.'),
});
export type PendingDeletion = z.infer<typeof PendingDeletion>;

/** These tell a client how to reach a broker. */
const accessFields = {
  endpoints: z
    .object({
      nameServer: z.string().describe("The name server address for RocketMQ's clients."),
      grpc: z.string().optional().describe("The endpoint for RocketMQ 5's SDKs."),
      externalNameServer: z.string().optional().describe('The same for clients outside Kubernetes.'),
    })
    .optional()
    .describe('Addresses for clients.'),
  credentials: z
    .string()
    .optional()
    .describe('Where `accessKey` and `secretKey` are: a Secret, or a folder under `sluice dev`.'),
};

export const BrokerClusterStatus = CommonClusterStatus.extend({
  ...accessFields,
  adminCredentials: z.string().optional().describe('The same for the key that administers.'),
  unsignedClients: z
    .array(z.string())
    .optional()
    .describe('In Permissive mode, the addresses that have lately connected without a signature.'),
  shards: z.array(ShardStatus).optional().describe('The state of each shard.'),
  conflicts: z
    .array(Conflict)
    .optional()
    .describe('Up to 16 consumer groups whose members subscribe to different messages.'),
  minInSync: count.optional().describe('The `replication.minInSync` in force.'),
  volumeSize: z.string().max(32).optional().describe('The most that a volume claim asks for.'),
  boundVolumes: count.optional().describe('The claims that have or had a volume, kept ones included.'),
  deleting: z
    .array(PendingDeletion)
    .optional()
    .describe('What deleted resources with the policy `Delete` had, until every shard has deleted it.'),
});
export type BrokerClusterStatus = z.infer<typeof BrokerClusterStatus>;

const DeclarationStatus = BaseStatus.extend({
  name: z
    .string()
    .optional()
    .describe('Its name in RocketMQ, while this resource is the one that declares it.'),
  countedAt: z.iso.datetime().optional().describe('When the counts last changed. They may be 20 s behind.'),
});

export const TopicStatus = DeclarationStatus.extend({
  messages: count.optional().describe('The messages that are kept, on all shards.'),
  bytes: count
    .optional()
    .describe(
      'About how much its messages, timers and transactions take, on one volume of each shard together.',
    ),
  expiredUnread: count
    .optional()
    .describe('The messages that were deleted while a group had yet to read them, or while it had no group.'),
});

export const ConsumerGroupStatus = DeclarationStatus.extend({
  lag: count.optional().describe('The messages that it has yet to consume.'),
  consumers: count.optional().describe('Its connected members.'),
  deadLetters: count.optional().describe('The dead letters that have not been redriven.'),
});
export type DeclarationStatus = z.infer<typeof TopicStatus> & z.infer<typeof ConsumerGroupStatus>;

export const BrokerUserStatus = BaseStatus.extend({
  name: z.string().optional().describe("Its name in the broker's errors and metrics."),
  ...accessFields,
  tls: z
    .object({
      trusted: z.array(z.string()).describe('The certificates to trust, in PEM.'),
      names: z.string().describe("The names in the broker's certificate."),
    })
    .optional()
    .describe('What a client needs if the broker has `spec.tls`.'),
  keyVersion: z.int().optional().describe('The `keyVersion` that the Secret has, if it was generated.'),
  nextKeyAccepted: z
    .boolean()
    .optional()
    .describe(
      "While there is a next key, such as the Secret's `nextSecretKey`: whether the members accept it.",
    ),
  oldKeysExpireAt: z.iso
    .datetime()
    .optional()
    .describe('When the last key that has left the Secret stops working.'),
});
export type BrokerUserStatus = z.infer<typeof BrokerUserStatus>;

export type ClusterStatus = RpcClusterStatus | BrokerClusterStatus;
export type Status = DeclarationStatus | BrokerUserStatus | ClusterStatus;

export function findCondition(
  status: BaseStatus | undefined,
  type: Condition['type'],
): Condition | undefined {
  return status?.conditions?.find((condition) => condition.type === type);
}
