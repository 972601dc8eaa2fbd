import { z } from 'zod';
import { ForcedPromotion } from '../../runtime/control/shard.ts';
import { CAUSES } from '../tuning/diagnose.ts';

const count = z.int().min(0);

export const Condition = z.object({
  type: z
    .enum(['Ready', 'Reconciling', 'Stalled', 'Saturated', 'StoragePressure'])
    .describe('What the condition is about.'),
  status: z.enum(['True', 'False']).describe('Whether it holds.'),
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
  conditions: z
    .array(Condition)
    .optional()
    .meta({
      description:
        'Ready, Reconciling and Stalled. A cluster also has Saturated, and a broker StoragePressure.',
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

export const TuningStatus = z.object({
  handlers: count.describe('Handlers of the default executor in each pod.'),
  ioThreads: count.describe('IO threads in each pod.'),
  workers: count.describe('Workers in each pod. A broker has none.'),
  pinned: z.array(z.string()).optional().describe('The sizes that `sluice resize` has pinned.'),
  executors: z
    .record(z.string(), count)
    .optional()
    .describe('Handlers of the executors that the tuner has sized by name.'),
  reason: z.string().describe('Why the sizes are what they are.'),
  pastKnee: z
    .array(z.string())
    .optional()
    .describe('Executors where more handlers were tried and finished no more calls.'),
  limit: z
    .object({
      cause: z.enum(CAUSES).describe('Its kind.'),
      evidence: z.string().describe('What showed it.'),
      remedy: z.string().describe('What would lift it.'),
    })
    .optional()
    .describe('The bottleneck that no size relieves.'),
  replicasNeeded: count.optional().describe("The pods that an RpcCluster's load calls for."),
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
  inSync: z.array(z.string()).describe('The members that hold every acknowledged message.'),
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

export const RpcClusterStatus = CommonClusterStatus.extend({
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

export const BrokerClusterStatus = CommonClusterStatus.extend({
  endpoints: z
    .object({ nameServer: z.string().describe("The name server address for RocketMQ's clients.") })
    .optional()
    .describe('Addresses for clients.'),
  credentials: z
    .string()
    .optional()
    .describe('Where `accessKey` and `secretKey` are: a Secret, or a folder under `sluice dev`.'),
  adminCredentials: z.string().optional().describe('The same for the key that administers.'),
  unsignedClients: z
    .array(z.string())
    .optional()
    .describe('In Permissive mode, the addresses that have lately connected without a signature.'),
  shards: z.array(ShardStatus).optional().describe('The state of each shard.'),
});
export type BrokerClusterStatus = z.infer<typeof BrokerClusterStatus>;

export type ClusterStatus = RpcClusterStatus | BrokerClusterStatus;
export type Status = BaseStatus | ClusterStatus;

export function findCondition(
  status: BaseStatus | undefined,
  type: Condition['type'],
): Condition | undefined {
  return status?.conditions?.find((condition) => condition.type === type);
}
