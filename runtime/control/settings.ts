import { z } from 'zod';

const count = z.int().min(0);
const ratio = z.number().min(0).max(1);

/** `handlers` is the size of the default executor. A broker has no workers. */
export const PoolSizes = z.object({ handlers: count.min(1), ioThreads: count.min(1), workers: count });
export type PoolSizes = z.infer<typeof PoolSizes>;

/** The tuner changes these sizes. */
export const Sizes = PoolSizes.extend({
  /**
   * These are the handlers of executors whose size no setting gives. Those of `default.read` and the like add up to
   * `handlers`.
   */
  executors: z.record(z.string(), count.min(1)).optional(),
  /** The share of the time that a broker's `default.scan` may be busy. Left out, it is all of the time. */
  scanShare: z.number().gt(0).lt(1).optional(),
});
export type Sizes = z.infer<typeof Sizes>;

/** A pin has the sizes that `sluice resize` set. Members and the operator pass it on, and the latest pin wins. */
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
  /** This limits each queue of the default executor. If it is left out, it follows the number of handlers. */
  maxQueueLength: count.optional(),
  maxQueueBytes: count.min(1),
  executors: NamedExecutorSettings.optional(),
});
export type SchedulerSettings = z.infer<typeof SchedulerSettings>;

/** The manifest and the module may both give these fields of a method. Each has its own form of the timeout. */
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
    .describe(
      'An HTTP method and path that also serve it, such as `GET /users/:id`. For an application, it says which requests these settings are for.',
    ),
  raw: z
    .boolean()
    .optional()
    .describe("Whether its route's body is left unread, for the method to take from `context.request`."),
  maxBodyBytes: count
    .optional()
    .describe(
      "The largest body of a raw route, or of an application's. Left out, it is 4 MiB for the first, and unlimited for the second.",
    ),
  anonymous: z.boolean().optional().describe('Whether its route is served without a token of `spec.auth`.'),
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
  /** `trusted` has the certificates to trust, and `names` the names that the broker's certificate must have. */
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

export const CorsSettings = z.strictObject({
  origins: z
    .array(
      z
        .string()
        .max(300)
        .regex(
          /^(\*|[A-Za-z][A-Za-z0-9+.-]*:\/\/[^\s/*?#@]+\/?)$/,
          'write an origin such as "https://shop.example", with no path, or "*"',
        ),
    )
    .min(1)
    .max(64)
    .describe('The origins whose pages may call, such as `https://shop.example`, or `*` for any.'),
  credentials: z.boolean().optional().describe('Whether those pages may send cookies.'),
  exposeHeaders: z
    .array(
      z
        .string()
        .max(100)
        .regex(/^[\w.-]+$/, "write a header's name"),
    )
    .max(64)
    .optional()
    .describe('Headers of a response that those pages may read, besides the usual ones.'),
});
export type CorsSettings = z.infer<typeof CorsSettings>;

export const RpcSettings = z.object({
  kind: z.literal('RpcCluster'),
  scheduler: SchedulerSettings,
  methods: z.record(z.string(), MethodSettings),
  /** The peers are the ready members, including this one. Clients are told of them. */
  peers: z.array(Peer).optional(),
  broker: BrokerLink.optional(),
  cors: CorsSettings.optional(),
  accessLog: z.boolean().optional(),
  subscriptions: z.array(Subscription).optional(),
});
export type RpcSettings = z.infer<typeof RpcSettings>;

export const ReplicationMode = z.enum(['Sync', 'Async']);
export const OnTimeout = z.enum(['Error', 'RocketMQCodes']);
export const FlushMode = z.enum(['Sync', 'Async']);
export const AuthMode = z.enum(['Required', 'Permissive', 'None']);
export const WhenFull = z.enum(['Reject', 'DropOldest']);
export const TlsMode = z.enum(['Required', 'Permissive']);

/** Each grant is a list of topic patterns. */
export const Grants = z.object({
  publish: z.array(z.string()),
  subscribe: z.array(z.string()),
  administer: z.array(z.string()),
});
export type Grants = z.infer<typeof Grants>;

/** A quota holds on each shard. A rate that is left out has no limit. */
export const Quota = z.object({
  publishBytesPerSecond: count.min(1).optional(),
  consumeBytesPerSecond: count.min(1).optional(),
});
export type Quota = z.infer<typeof Quota>;

export const User = Grants.extend({
  /** A user of `spec.auth.users` is named after its Secret, and a BrokerUser is `NAMESPACE/NAME`. */
  name: z.string(),
  /** These consumer groups are its own. Without them, it may use any group that is nobody's. */
  groups: z.array(z.string()).optional(),
  quota: Quota.optional(),
  /** It has only those of its rights that this tenant has too. */
  tenant: z.string().optional(),
});
export type User = z.infer<typeof User>;

/** A tenant is a namespace, with what the cluster's owner lets it have. */
export const Tenant = z.object({
  name: z.string(),
  /** It owns these topics and groups. Each pattern is a name, or the beginning of one and `*`. */
  topics: z.array(z.string()),
  groups: z.array(z.string()),
  /** It may also send to and consume these topics, whoever owns them. */
  publish: z.array(z.string()),
  subscribe: z.array(z.string()),
  /** All its users share this quota. */
  quota: Quota.optional(),
  /** Its topics, retries and dead letters may take this much in each shard. */
  storageBytes: count.min(1).optional(),
  /** It may have this many in each shard, whether or not resources declare them. */
  maxTopics: count.optional(),
  maxQueues: count.optional(),
  maxGroups: count.optional(),
});
export type Tenant = z.infer<typeof Tenant>;

export const Shard = z.object({
  /** A shard's name is what RocketMQ calls the broker name. */
  name: z.string(),
  /** Clients reach the shard at this stable address. The host is an IP address, since message ids embed it. */
  address: Address,
  /** Other members reach the shard at this address. */
  peerAddress: Address,
  /** Clients that come in by the external listener reach the shard at this address. */
  externalAddress: Address.optional(),
  /**
   * This is set while the shard is being removed. Routes offer it to no producer, and once `Closed` it refuses sends.
   */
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

/** This is what a Topic resource declares. */
export const DeclaredTopic = z.object({
  name: z.string(),
  queues: count.min(1),
  /** Older messages are deleted, read or not. Left out, the cluster's retention applies. */
  retentionMs: count.optional(),
  /** The most that the topic may take in each shard. */
  maxBytes: count.min(1).optional(),
});
export type DeclaredTopic = z.infer<typeof DeclaredTopic>;

/** This is what a ConsumerGroup resource declares. The broker's `GroupSettings` explains each field. */
export const DeclaredGroup = z.object({
  name: z.string(),
  maxRetries: count,
  overridesClients: z.boolean().optional(),
  isOrdered: z.boolean(),
  isUnordered: z.boolean().optional(),
});
export type DeclaredGroup = z.infer<typeof DeclaredGroup>;

/** A removed shard that comes back must drop what was deleted while it was away. */
export const Rejoin = z.object({
  /** The shard's own log ended here when it was removed. It keeps whatever it has created since. */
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
    users: z.array(User),
    tenants: z.array(Tenant).optional(),
    /**
     * These are the same keys as in `keysDir`, which the kubelet updates later. They are sent only on the control
     * channel.
     */
    keys: z.record(z.string(), z.string()).optional(),
  }),
  tlsMode: TlsMode.optional(),
  autoCreateTopics: z.boolean(),
  /** Topic resources declare these. The master logs them, and dropping one from this list keeps its data. */
  topics: z.array(DeclaredTopic),
  /** ConsumerGroup resources declare these, in the same way. */
  groups: z.array(DeclaredGroup),
  /** Deletions are sent only on the control channel, because a member that restarts must not repeat them. */
  deleting: z.array(Deletion).optional(),
  /** A draining shard is told on the control channel which groups read which topics on the other shards. */
  readers: z.array(Reader).optional(),
  /**
   * While a removed shard is coming back, it gets `rejoin` and the other shards get `listsContents`, on the control
   * channel.
   */
  rejoin: Rejoin.optional(),
  listsContents: z.boolean().optional(),
  shards: z.array(Shard),
});
export type BrokerSettings = z.infer<typeof BrokerSettings>;

/** The settings are everything that changes without a restart, apart from the sizes. */
export const Settings = z.discriminatedUnion('kind', [RpcSettings, BrokerSettings]);
export type Settings = z.infer<typeof Settings>;
