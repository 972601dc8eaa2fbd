import { z } from 'zod';
import {
  AuthMode,
  FlushMode,
  OnTimeout,
  ReplicationMode,
  TlsMode,
  WhenFull,
} from '../../runtime/control/settings.ts';
import { MAX_REPLICAS_PER_SHARD } from '../../runtime/control/shard.ts';
import { API_VERSION, clusterNameRule, Metadata, ObjectName, podFields } from './common.ts';
import { noNewExposure } from './exposure.ts';
import { Texts } from './pod-overrides.ts';
import { KeyOverlap, patterns, rightFields } from './rights.ts';
import { type Rule, withRules } from './rules.ts';
import { Tenants } from './tenants.ts';
import { bytesBetween, durationBetween } from './units.ts';

const MAX_SHARDS = 32;
const MAX_USERS = 100;
const MAX_NAMESPACES = 256;

const replicaCount = z.int().min(1).max(MAX_REPLICAS_PER_SHARD);

const Replication = z.strictObject({
  mode: ReplicationMode.default('Sync').describe(
    '`Sync` acknowledges a send once a quorum of the in-sync members has it: `minInSync` of them, and at least 2 if there are 2. `Async` does not wait, so a failover can lose acknowledged messages.',
  ),
  minInSync: replicaCount
    .optional()
    .describe(
      'The fewest in-sync members, the master included, that take writes. Left out, it is 2, or 1 with one replica.',
    ),
  timeout: durationBetween('1ms', '1h').default('2500ms').describe('How long a send waits for the replicas.'),
  onTimeout: OnTimeout.default('Error').describe(
    '`Error` fails such a send. `RocketMQCodes` answers 10, 11 or 12, which stock clients return without an error.',
  ),
  catchUpRate: bytesBetween('64Ki', '1Ti')
    .default('64Mi')
    .describe('Bytes a second by which a new or far-behind replica may close its gap while writes go on.'),
});

const Storage = z.strictObject({
  size: bytesBetween('1Mi', '1Pi')
    .default('10Gi')
    .describe("The size of each member's volume. It can grow, if the StorageClass lets it."),
  storageClassName: ObjectName.optional().describe(
    "The volumes' StorageClass. Left out, it is the cluster's default. Fixed once a volume is bound.",
  ),
  flush: FlushMode.default('Sync').describe('`Sync` flushes a message to disk before it is acknowledged.'),
  retention: durationBetween('1s', '876000h')
    .default('72h')
    .describe(
      "Messages are deleted after this long, except dead letters and those that a declared or active group has yet to read. A Topic's own `retention` takes its place. A filling volume frees consumed ones sooner.",
    ),
  whenFull: WhenFull.default('Reject').describe(
    "When unread messages fill the volume or a Topic's `maxSize`, `Reject` refuses sends to the topics that hold the space, and `DropOldest` deletes their oldest messages.",
  ),
  deletionPolicy: z
    .enum(['Retain', 'Delete'])
    .default('Retain')
    .describe('Whether the volumes, BrokerShards and generated credentials outlive this resource.'),
});

const ListedUser = z.strictObject({
  secretName: ObjectName.max(200).describe('A Secret with `accessKey` and `secretKey`.'),
  ...rightFields,
  groups: patterns("The consumer groups that are its own. Left out, it may use any that is nobody's."),
  keyOverlap: KeyOverlap.optional().describe(
    'How long a key goes on working after it has left the Secret. Left out, it stops at once.',
  ),
});
export type ListedUser = z.infer<typeof ListedUser>;

const Auth = z.strictObject({
  mode: AuthMode.default('Required').describe(
    '`Required` refuses unsigned requests. `Permissive` lets them send and consume, and counts them. `None` checks nothing.',
  ),
  users: withRules(z.array(ListedUser).max(MAX_USERS), {
    cel: 'self.all(a, self.exists_one(b, a.secretName == b.secretName))',
    message: 'each Secret may be listed only once',
    holds: (users) => new Set(users.map(({ secretName }) => secretName)).size === users.length,
  })
    .optional()
    .describe('More keys, each with its rights. List one of the two generated Secrets to change its rights.'),
});

const HOST = String.raw`([-.A-Za-z0-9]+|\[[:0-9A-Fa-f]+\])`;
const PORT = '([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5])';

const External = withRules(
  z.strictObject({
    type: z
      .enum(['LoadBalancer', 'NodePort', 'ClusterIP'])
      .default('LoadBalancer')
      .describe('Of the Services.'),
    host: z
      .string()
      .max(253)
      .regex(new RegExp(`^${HOST}$`), 'write a host name or an IP address, with no port')
      .optional()
      .describe('With `NodePort`: a name or address that leads to the nodes.'),
    addresses: z
      .array(
        z
          .string()
          .max(260)
          .regex(new RegExp(`^${HOST}:${PORT}$`), 'write HOST:PORT'),
      )
      .max(MAX_SHARDS)
      .optional()
      .describe("What routes give for each shard, in order, in place of its Service's own address."),
    annotations: Texts.optional().describe('For the Services.'),
    sourceRanges: z
      .array(z.string().max(64))
      .max(64)
      .optional()
      .describe('With `LoadBalancer`: the CIDR ranges that may connect.'),
    allowPlaintext: z
      .boolean()
      .optional()
      .describe('States that a `LoadBalancer` or `NodePort` may take plain connections from any address.'),
  }),
  {
    cel: "self.type == 'LoadBalancer' || has(self.addresses) || (self.type == 'NodePort' && has(self.host))",
    message: 'give addresses, or for NodePort a host: only a LoadBalancer has an address of its own',
    holds: ({ type, addresses, host }) =>
      type === 'LoadBalancer' || addresses !== undefined || (type === 'NodePort' && host !== undefined),
  },
  {
    cel: "!has(self.sourceRanges) || self.type == 'LoadBalancer'",
    message: 'sourceRanges go only with the type LoadBalancer',
    holds: ({ type, sourceRanges }) => !sourceRanges || type === 'LoadBalancer',
  },
);

const isAtLeast = (text: string): string =>
  `quantity(string(self.spec.storage.size)).compareTo(quantity(${text})) >= 0`;

/** Until a volume is bound, a mistake in `storage` can be corrected. */
const HAS_NO_VOLUME =
  '(has(oldSelf.status) && has(oldSelf.status.boundVolumes) && oldSelf.status.boundVolumes == 0)';

const classOf = (root: string): string =>
  `(has(${root}.spec.storage.storageClassName) ? ${root}.spec.storage.storageClassName : '')`;

const noMoving: Rule<unknown> = {
  cel: `${classOf('self')} == ${classOf('oldSelf')} || ${HAS_NO_VOLUME}`,
  message:
    'spec.storage.storageClassName cannot be changed unless status.boundVolumes is 0: volumes are not moved',
};

/** A growth that the StorageClass refused can be taken back. */
const noShrinking: Rule<unknown> = {
  cel: `${isAtLeast('string(oldSelf.spec.storage.size)')} || (has(oldSelf.status) && has(oldSelf.status.volumeSize) && ${isAtLeast('oldSelf.status.volumeSize')}) || ${HAS_NO_VOLUME}`,
  message: 'spec.storage.size cannot be lowered: volumes do not shrink',
};

const Spec = withRules(
  z.strictObject({
    shards: z
      .int()
      .min(1)
      .max(MAX_SHARDS)
      .default(1)
      .describe(
        'Each is a master and its replicas: one RocketMQ broker name. A removed one goes once it is drained.',
      ),
    replicasPerShard: replicaCount
      .default(3)
      .describe(
        'Members of each shard, the master included. Removed ones go once enough others are in sync.',
      ),
    replication: Replication.prefault({}).describe('When a send is acknowledged. Changes restart nothing.'),
    storage: Storage.prefault({}).describe('The log on disk.'),
    auth: Auth.prefault({}).describe(
      'The Secret NAME-broker-client has a key that sends and consumes, and NAME-broker-admin one that administers.',
    ),
    tls: z
      .strictObject({
        secretName: ObjectName.describe('A Secret with `tls.crt` and `tls.key`.'),
        mode: TlsMode.default('Required').describe(
          '`Permissive` also takes plain connections, on the same ports.',
        ),
      })
      .optional()
      .describe('TLS on the client ports.'),
    autoCreateTopics: z.boolean().default(true).describe('Whether a send to an unknown topic creates it.'),
    allowedNamespaces: z
      .array(
        z
          .string()
          .max(63)
          .regex(/^(\*|[a-z0-9][-a-z0-9]*)$/, "write a namespace, or '*' for all"),
      )
      .max(MAX_NAMESPACES)
      .optional()
      .describe(
        'Other namespaces whose Topics and ConsumerGroups it takes, with any name that no tenant owns. `*` stands for all.',
      ),
    tenants: Tenants.optional().describe(
      'The namespaces of teams, each with the names that it owns and how much it may have. They may have BrokerUsers.',
    ),
    external: External.optional().describe(
      'A Service for each shard, for clients outside Kubernetes. Unless its type is `ClusterIP`, it needs `tls` in the mode `Required`, `sourceRanges` of /8 or narrower, or `allowPlaintext`.',
    ),
    ...podFields,
  }),
  {
    cel: '!has(self.replication) || !has(self.replication.minInSync) || self.replication.minInSync <= self.replicasPerShard',
    message: 'replication.minInSync must not be above replicasPerShard',
    holds: ({ replication: { minInSync = 1 }, replicasPerShard }) => minInSync <= replicasPerShard,
  },
  {
    cel: '!has(self.external) || !has(self.external.addresses) || size(self.external.addresses) >= self.shards',
    message: 'external.addresses needs an address for each shard',
    holds: ({ external, shards }) => (external?.addresses?.length ?? shards) >= shards,
  },
  {
    cel: "!has(self.scheduler) || self.scheduler.queueType != 'Custom'",
    message: 'scheduler.queueType cannot be Custom: a broker has no module',
    holds: ({ scheduler }) => scheduler.queueType !== 'Custom',
  },
  ...noNewExposure,
);

export const BrokerCluster = withRules(
  z.strictObject({
    apiVersion: z.literal(API_VERSION),
    kind: z.literal('BrokerCluster'),
    metadata: Metadata,
    spec: Spec.prefault({}).describe('What should run.'),
  }),
  clusterNameRule,
  noShrinking,
  noMoving,
).describe("A replicated message broker that speaks RocketMQ's remoting protocol and gRPC API.");
export type BrokerCluster = z.infer<typeof BrokerCluster>;

export function minInSyncOf({ spec }: BrokerCluster): number {
  return spec.replication.minInSync ?? Math.min(2, spec.replicasPerShard);
}
