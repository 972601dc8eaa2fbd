import { z } from 'zod';

const count = z.int().min(0);
const ratio = z.number().min(0).max(1);

/** `handlers` is the default executor's; a broker has no workers. */
export const PoolSizes = z.object({ handlers: count.min(1), ioThreads: count.min(1), workers: count });
export type PoolSizes = z.infer<typeof PoolSizes>;

/** What the tuner changes. */
export const Sizes = PoolSizes.extend({
  /** Handlers by executor, where no setting gives them. Those of `default.read` and the like add up to `handlers`. */
  executors: z.record(z.string(), count.min(1)).optional(),
  /** The share of the time that a broker's `default.scan` may be busy. Left out, it is all of the time. */
  scanShare: z.number().gt(0).lt(1).optional(),
});
export type Sizes = z.infer<typeof Sizes>;

/** Sizes set by `sluice resize`. Members and the operator pass it on, and the latest wins. */
export const Pin = z.object({ sizes: PoolSizes.partial(), atMs: z.number() });
export type Pin = z.infer<typeof Pin>;

export const Access = z.enum(['Read', 'Write', 'Scan']);
export type Access = z.infer<typeof Access>;

export const Priority = z.enum(['Normal', 'High', 'Replication', 'MetaTransition']);
export type Priority = z.infer<typeof Priority>;

export const Visibility = z.enum(['Public', 'RouteOnly', 'Private']);
export type Visibility = z.infer<typeof Visibility>;

export const SchedulerType = z.enum(['Simple', 'Fifo']);
export const QueueType = z.enum(['Fifo', 'Deadline', 'CoDel', 'Fair', 'Custom']);

const MAX_NAMED_EXECUTORS = 32;

export const ExecutorSettings = z.strictObject({
  handlers: count
    .max(65_536)
    .optional()
    .describe('Its handlers. With 0, its calls go where they would without it.'),
  maxQueueLength: count
    .max(1_000_000)
    .optional()
    .describe('Calls that may wait for it. Left out, it follows the handlers.'),
});
export type ExecutorSettings = z.infer<typeof ExecutorSettings>;

export const NamedExecutorSettings = z
  .record(z.string(), ExecutorSettings)
  .refine(
    (named) => Object.keys(named).length <= MAX_NAMED_EXECUTORS,
    `name at most ${MAX_NAMED_EXECUTORS} executors`,
  )
  .meta({ maxProperties: MAX_NAMED_EXECUTORS });

export const SchedulerSettings = z.object({
  type: SchedulerType,
  queueType: QueueType,
  handlerFactor: ratio,
  readRatio: ratio,
  scanRatio: ratio,
  /** For each queue of the default executor. Left out, it follows the handler count. */
  maxQueueLength: count.optional(),
  maxQueueBytes: count.min(1),
  executors: NamedExecutorSettings.optional(),
});
export type SchedulerSettings = z.infer<typeof SchedulerSettings>;

/** What the manifest and the module may both say of a method, apart from its timeout. */
export const methodFields = {
  access: Access.optional().describe(
    'Which queues it waits in when `readRatio` splits them. Normally `Read`.',
  ),
  priority: Priority.optional().describe('Which executor runs it. Normally `Normal`.'),
  executor: z
    .string()
    .max(200)
    .optional()
    .describe("A named executor that runs it, in place of its priority's."),
  maxConcurrency: count
    .min(1)
    .max(65_536)
    .optional()
    .describe('The most of its calls that run at once in a pod. They wait in an executor of their own.'),
  exclusive: z.boolean().optional().describe('Whether each of its calls has a worker to itself.'),
  idempotent: z
    .boolean()
    .optional()
    .describe('Whether a call that was lost with its worker may be run again.'),
  route: z
    .string()
    .max(512)
    .regex(/^(GET|POST|PUT|PATCH|DELETE) \/\S*$/, 'write a route such as "GET /users/:id"')
    .optional()
    .describe('An HTTP method and path that also serve it, such as `GET /users/:id`.'),
  visibility: Visibility.optional().describe(
    'How clients may call it: by any protocol, only by its `route`, or not at all. Normally `Public`. A method that subscribes is normally `Private`, or `RouteOnly` if it has a route.',
  ),
};

export const MethodSettings = z.object({ ...methodFields, timeoutMs: count.min(1).optional() });
export type MethodSettings = z.infer<typeof MethodSettings>;

export const Address = z.object({ host: z.string().max(253), port: z.int().min(0).max(65_535) });
export type Address = z.infer<typeof Address>;

export const Peer = Address.extend({ name: z.string().max(253) });
export type Peer = z.infer<typeof Peer>;

export const BrokerLink = z.object({
  address: z.string(),
  /** Certificates to trust, and the names that the broker's has. */
  tls: z.object({ trusted: z.array(z.string()), names: z.string() }).optional(),
});
export type BrokerLink = z.infer<typeof BrokerLink>;

export const Subscription = z.object({
  method: z.string(),
  topic: z.string(),
  group: z.string(),
  tags: z.string().optional(),
  sql: z.string().optional(),
});
export type Subscription = z.infer<typeof Subscription>;

export const RpcSettings = z.object({
  kind: z.literal('RpcCluster'),
  scheduler: SchedulerSettings,
  methods: z.record(z.string(), MethodSettings),
  /** The ready members, this one included. Clients are told of them. */
  peers: z.array(Peer).optional(),
  broker: BrokerLink.optional(),
  subscriptions: z.array(Subscription).optional(),
});
export type RpcSettings = z.infer<typeof RpcSettings>;

export const ReplicationMode = z.enum(['Sync', 'Async']);
export const OnTimeout = z.enum(['Error', 'RocketMQCodes']);
export const FlushMode = z.enum(['Sync', 'Async']);
export const AuthMode = z.enum(['Required', 'Permissive', 'None']);
export const WhenFull = z.enum(['Reject', 'DropOldest']);
export const TlsMode = z.enum(['Required', 'Permissive']);

/** Topic patterns. */
export const Grants = z.object({
  publish: z.array(z.string()),
  subscribe: z.array(z.string()),
  administer: z.array(z.string()),
});
export type Grants = z.infer<typeof Grants>;

export const Shard = z.object({
  /** RocketMQ's broker name. */
  name: z.string(),
  /** Its stable address for clients. The host is an IP, since message ids embed it. */
  address: Address,
  /** The same for other members. */
  peerAddress: Address,
  /** The same for clients that come in by the external listener. */
  externalAddress: Address.optional(),
  /** Of a shard that is being removed. Routes offer it to no producer, and once `Closed` it refuses them. */
  draining: z.enum(['Closing', 'Closed']).optional(),
});
export type Shard = z.infer<typeof Shard>;

export const Deletion = z.object({
  kind: z.enum(['Topic', 'ConsumerGroup']).describe('What it is.'),
  name: z.string().max(255).describe('Its name in RocketMQ.'),
});
export type Deletion = z.infer<typeof Deletion>;

export const Reader = z.object({ group: z.string().max(255), topic: z.string().max(255) });
export type Reader = z.infer<typeof Reader>;

export const DEFAULT_MAX_RETRIES = 16;

/** What a ConsumerGroup resource says. The broker's `GroupSettings` explains each field. */
export const DeclaredGroup = z.object({
  name: z.string(),
  maxRetries: count,
  overridesClients: z.boolean().optional(),
  isOrdered: z.boolean(),
  isUnordered: z.boolean().optional(),
});
export type DeclaredGroup = z.infer<typeof DeclaredGroup>;

/** What a removed shard drops when it comes back. */
export const Rejoin = z.object({
  /** Where its own log ended when it was removed. It keeps whatever it has made since. */
  removedAt: count,
  deleted: z.array(Deletion),
});
export type Rejoin = z.infer<typeof Rejoin>;

export const BrokerSettings = z.object({
  kind: z.literal('BrokerCluster'),
  scheduler: SchedulerSettings,
  replication: z.object({
    mode: ReplicationMode,
    minInSync: count.min(1),
    timeoutMs: count.min(1),
    onTimeout: OnTimeout,
    catchUpBytesPerSecond: count.min(1),
  }),
  storage: z.object({ sizeBytes: count.min(1), flush: FlushMode, retentionMs: count, whenFull: WhenFull }),
  auth: z.object({
    mode: AuthMode,
    /** Each is named after its Secret. */
    users: z.array(Grants.extend({ name: z.string() })),
    /** As in `keysDir`, but sooner than the kubelet brings them. Only ever sent on the control channel. */
    keys: z.record(z.string(), z.string()).optional(),
  }),
  tlsMode: TlsMode.optional(),
  autoCreateTopics: z.boolean(),
  /** Declared by Topic resources. The master logs them; dropping one from this list keeps its data. */
  topics: z.array(z.object({ name: z.string(), queues: count.min(1) })),
  /** The same for ConsumerGroup resources. */
  groups: z.array(DeclaredGroup),
  /** Only ever sent on the control channel: a member that restarts must not delete again. */
  deleting: z.array(Deletion).optional(),
  /** For a draining shard, on the control channel: who reads what on the others. */
  readers: z.array(Reader).optional(),
  /** On the control channel, while a removed shard is coming back: for that shard, and for the others. */
  rejoin: Rejoin.optional(),
  listsContents: z.boolean().optional(),
  shards: z.array(Shard),
});
export type BrokerSettings = z.infer<typeof BrokerSettings>;

/** Everything that changes without a restart, apart from the sizes. */
export const Settings = z.discriminatedUnion('kind', [RpcSettings, BrokerSettings]);
export type Settings = z.infer<typeof Settings>;
