// What one seed is about. Each draws only a few kinds of client and fault, so that a short run goes deep into those.
import type { BrokerSettings } from '../../../runtime/control/settings.ts';
import type { Random } from '../random.ts';

const KIB = 1024;
const LONG_RETENTION_MS = 3 * 86_400_000;
export const TOPIC = 'orders';

const SHAPES = [
  { size: 1, minInSync: 1 },
  { size: 1, minInSync: 1 },
  { size: 2, minInSync: 1 },
  { size: 2, minInSync: 2 },
  { size: 3, minInSync: 2 },
  { size: 3, minInSync: 2 },
  { size: 3, minInSync: 2 },
  { size: 3, minInSync: 2 },
  { size: 3, minInSync: 2 },
  { size: 4, minInSync: 2 },
  { size: 5, minInSync: 3 },
];

export const FAULTS = [
  'kill',
  'powerCut',
  'shutdown',
  'wipe',
  'lostFile',
  'freeze',
  'replicasAway',
  'partition',
  'isolation',
  'absentOperator',
  'handover',
  'clockJump',
  'retiredThread',
  'stuckDisk',
  'fullDisk',
  'crashInWrite',
  'rottenRecord',
  'rottenIndex',
  'lostRecord',
] as const;
export type Fault = (typeof FAULTS)[number];
/** These need a log that fills several files. */
const FAULTS_OF_FILES = new Set<Fault>([
  'wipe',
  'lostFile',
  'fullDisk',
  'crashInWrite',
  'rottenRecord',
  'rottenIndex',
  'lostRecord',
]);

const MESSAGE_KINDS = ['plain', 'grouped', 'timer', 'transaction'] as const;
export type MessageKind = (typeof MESSAGE_KINDS)[number];

const CONSUMER_KINDS = ['pop', 'pop', 'pop', 'subscribe', 'pull', 'lock'] as const;
/** A group is named after the way in which its members consume. */
export type Group = (typeof CONSUMER_KINDS)[number];

export type Mix = ReturnType<typeof drawMix>;

export function drawMix(random: Random) {
  const several = <Item>(items: readonly Item[], most: number) =>
    Array.from({ length: 1 + random.below(most) }, () => random.pick(items));
  const { size, minInSync } = random.pick(SHAPES);
  const faults = several(FAULTS, 3);
  const remakes = random.chance(0.2);
  const floods = random.chance(0.15);
  const needsFiles = floods || faults.some((fault) => FAULTS_OF_FILES.has(fault));
  const bodies = needsFiles
    ? 'medium'
    : random.pick(['small', 'small', 'small', 'small', 'small', 'medium', 'medium', 'large'] as const);
  return {
    members: ['a', 'b', 'c', 'd', 'e'].slice(0, size),
    minInSync,
    mode: size > 1 && random.chance(0.2) ? ('Async' as const) : ('Sync' as const),
    timeoutMs: random.pick([500, 1000, 2500]),
    faults,
    stormMs: random.between(2000, 9000),
    /** A fault lasts from half of one of these times to all of it. */
    faultMs: several([50, 1000, 3000, 6000, 9000], 3),
    faultGapMs: random.pick([500, 1200, 2500]),
    networkMs: random.pick([0.5, 3, 20]),
    flushMs: random.pick([0.5, 5, 30]),
    readMs: random.pick([0, 2, 40]),
    /** With 0, whatever is written is read from the disk again. */
    cacheBytes: random.pick([0, 4 * KIB * KIB, 4 * KIB * KIB]),
    handlers: random.pick([1, 4, 30]),
    queues: faults.includes('lostRecord') ? 2 : 1 + random.below(2),
    maxRetries: random.below(3),
    producers: several(MESSAGE_KINDS, 2),
    sendGapMs: floods ? 40 : random.pick(needsFiles ? [100, 200] : [200, 450, 900]),
    // A pull names only an offset, which says nothing of the topic that it came from.
    groups: remakes ? ['pop' as const] : [...new Set(several(CONSUMER_KINDS, 2))],
    /** How often a consumer does anything but finish its message. */
    trouble: random.pick([0, 0.15, 0.4]),
    /** How often a client connects anew before a call, and how often it then picks any member. */
    restlessness: random.pick([0, 0, 0.1, 0.4]),
    /** Whether an administrator deletes the topic, or its groups, and makes them again. */
    remakes,
    redrives: random.chance(0.2),
    /** Whether another user fills the shard's state. */
    hasHog: random.chance(0.06),
    maxBodyBytes: { small: 8, medium: floods ? 24 * KIB : 8 * KIB, large: 200 * KIB }[bodies],
    sizeBytes: bodies === 'large' ? 16 * KIB * KIB : KIB * KIB,
    /** A follower that skips keeps its files only on a disk with much room. */
    spareDiskBytes: random.pick([0, 0, 64 * KIB * KIB]),
    /** Whether consumers start only once the storm is over. */
    hasLateConsumers: random.chance(floods ? 0.7 : 0.05),
    // The master would make a declared topic or group again at once. A wrong clock moves the times that ages go by.
    ...drawLifetimes(random, !remakes && !faults.includes('clockJump'), needsFiles),
    whenFull: floods && random.chance(0.25) ? ('DropOldest' as const) : ('Reject' as const),
    /** Whether the producers and consumers have quotas that are about what one of them uses. */
    hasQuota: random.chance(0.12),
  };
}

function drawLifetimes(random: Random, mayDeclare: boolean, needsFiles: boolean) {
  const declares = (chance: number) => mayDeclare && random.chance(chance);
  return {
    /** With a short retention the groups are declared, so they keep what they have not consumed. */
    retentionMs: declares(needsFiles ? 0.7 : 0.2) ? 500 : LONG_RETENTION_MS,
    topicRetentionMs: declares(0.12) ? random.pick([300, 2000]) : undefined,
    topicMaxBytes: needsFiles && declares(0.15) ? 200 * KIB : undefined,
  };
}

export function settingsFor(mix: Mix): BrokerSettings {
  const address = { host: 'shard', port: 1 };
  const user = (name: string, topics: string[]) => ({
    name,
    publish: topics,
    subscribe: topics,
    administer: [],
  });
  const bytesPerSecond = Math.ceil(((mix.maxBodyBytes / 2 + 100) * 1000) / mix.sendGapMs);
  const quota = { publishBytesPerSecond: bytesPerSecond, consumeBytesPerSecond: 2 * bytesPerSecond };
  const topic = {
    name: TOPIC,
    queues: mix.queues,
    retentionMs: mix.topicRetentionMs,
    maxBytes: mix.topicMaxBytes,
  };
  const groups = mix.groups.map((name) => ({ name, maxRetries: mix.maxRetries, isOrdered: false }));
  return {
    kind: 'BrokerCluster',
    scheduler: {
      type: 'Simple',
      queueType: 'Fifo',
      handlerFactor: 0.1,
      readRatio: 0,
      scanRatio: 0,
      maxQueueBytes: 64 * KIB * KIB,
    },
    replication: {
      mode: mix.mode,
      minInSync: mix.minInSync,
      timeoutMs: mix.timeoutMs,
      onTimeout: 'Error',
      catchUpBytesPerSecond: 64 * KIB * KIB,
    },
    storage: {
      sizeBytes: mix.sizeBytes,
      flush: 'Sync',
      retentionMs: mix.retentionMs,
      whenFull: mix.whenFull,
    },
    auth: {
      mode: 'Required',
      users: [
        { ...user('shop', ['*']), quota: mix.hasQuota ? quota : undefined },
        user('hog', ['hog*']),
        { ...user('admin', []), administer: ['*'] },
      ],
    },
    autoCreateTopics: true,
    topics: (topic.retentionMs ?? topic.maxBytes) ? [topic] : [],
    groups: mix.retentionMs < LONG_RETENTION_MS ? groups : [],
    shards: [{ name: 'shard', address, peerAddress: address }],
  };
}
