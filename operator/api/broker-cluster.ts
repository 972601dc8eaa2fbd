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
import { withRules } from './rules.ts';
import { bytesBetween, durationBetween } from './units.ts';

const MAX_SHARDS = 32;
const MAX_USERS = 100;
const MAX_PATTERNS = 64;

const replicaCount = z.int().min(1).max(MAX_REPLICAS_PER_SHARD);

const Replication = z.strictObject({
  mode: ReplicationMode.default('Sync').describe(
    '`Sync` acknowledges a send once every in-sync replica has it. `Async` does not wait, so a failover can lose acknowledged messages.',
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

const Storage = withRules(
  z.strictObject({
    size: bytesBetween('1Mi', '1Pi')
      .default('10Gi')
      .describe("The size of each member's volume. Fixed once created."),
    storageClassName: ObjectName.optional().describe(
      "The volumes' StorageClass. Left out, it is the cluster's default. Fixed once created.",
    ),
    flush: FlushMode.default('Sync').describe('`Sync` flushes a message to disk before it is acknowledged.'),
    retention: durationBetween('1s', '876000h')
      .default('72h')
      .describe(
        'Messages are deleted after this long, read or not. A filling volume frees consumed ones sooner.',
      ),
    whenFull: WhenFull.default('Reject').describe(
      'When unread messages fill the volume, `Reject` refuses sends and `DropOldest` deletes the oldest.',
    ),
    deletionPolicy: z
      .enum(['Retain', 'Delete'])
      .default('Retain')
      .describe('Whether the volumes, BrokerShards and generated credentials outlive this resource.'),
  }),
  {
    cel: '!has(self.size) || !has(oldSelf.size) || quantity(string(self.size)).compareTo(quantity(string(oldSelf.size))) == 0',
    message: 'size cannot be changed: volumes are not resized',
  },
  {
    cel: 'has(self.storageClassName) ? has(oldSelf.storageClassName) && self.storageClassName == oldSelf.storageClassName : !has(oldSelf.storageClassName)',
    message: 'storageClassName cannot be changed: volumes are not moved',
  },
);

const patterns = (what: string): z.ZodOptional<z.ZodArray<z.ZodString>> =>
  z
    .array(
      z
        .string()
        .max(255)
        .regex(/^[-%|*A-Za-z0-9_]+$/, 'write a topic name, with * for any text'),
    )
    .max(MAX_PATTERNS)
    .optional()
    .describe(`The topics that it may ${what}. \`*\` stands for any text.`);

const User = z.strictObject({
  secretName: ObjectName.max(200).describe('A Secret with `accessKey` and `secretKey`.'),
  publish: patterns('send to'),
  subscribe: patterns('consume and query'),
  administer: patterns('manage with mqadmin, and also send to and consume'),
});

const Auth = z.strictObject({
  mode: AuthMode.default('Required').describe(
    '`Required` refuses unsigned requests. `Permissive` lets them send and consume, and counts them. `None` checks nothing.',
  ),
  users: withRules(z.array(User).max(MAX_USERS), {
    cel: 'self.all(a, self.exists_one(b, a.secretName == b.secretName))',
    message: 'each Secret may be listed only once',
    holds: (users) => new Set(users.map(({ secretName }) => secretName)).size === users.length,
  })
    .optional()
    .describe('More keys, each with its rights. List one of the two generated Secrets to change its rights.'),
});

const Spec = withRules(
  z.strictObject({
    shards: withRules(z.int().min(1).max(MAX_SHARDS), {
      cel: 'self >= oldSelf',
      message: 'shards cannot be lowered: a removed shard may hold unread messages',
    })
      .default(1)
      .describe('Each shard is a master and its replicas: one RocketMQ broker name.'),
    replicasPerShard: withRules(replicaCount, {
      cel: 'self >= oldSelf',
      message: 'replicasPerShard cannot be lowered: a removed member may hold acknowledged messages',
    })
      .default(3)
      .describe('Members of each shard, the master included. It can be raised but not lowered.'),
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
    ...podFields,
  }),
  {
    cel: '!has(self.replication) || !has(self.replication.minInSync) || self.replication.minInSync <= self.replicasPerShard',
    message: 'replication.minInSync must not be above replicasPerShard',
    holds: ({ replication: { minInSync = 1 }, replicasPerShard }) => minInSync <= replicasPerShard,
  },
  {
    cel: "!has(self.scheduler) || self.scheduler.queueType != 'Custom'",
    message: 'scheduler.queueType cannot be Custom: a broker has no module',
    holds: ({ scheduler }) => scheduler.queueType !== 'Custom',
  },
);

export const BrokerCluster = withRules(
  z.strictObject({
    apiVersion: z.literal(API_VERSION),
    kind: z.literal('BrokerCluster'),
    metadata: Metadata,
    spec: Spec.prefault({}).describe('What should run.'),
  }),
  clusterNameRule,
).describe("A replicated message broker that speaks RocketMQ's remoting protocol.");
export type BrokerCluster = z.infer<typeof BrokerCluster>;

export function minInSyncOf({ spec }: BrokerCluster): number {
  return spec.replication.minInSync ?? Math.min(2, spec.replicasPerShard);
}
