// Sluice and RocketMQ, set up alike.
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { RequestCode } from '../../../runtime/broker/remoting/codes.ts';
import { type ClientKeys, RemotingClient, toProperties } from '../../support/remoting-client.ts';
import { startRocketMq } from '../../support/rocketmq.ts';
import { ADMIN, CREDENTIALS, Shard, type ShardOptions } from '../../support/shard.ts';
import { attachTuner } from '../../support/tuner.ts';
import { until } from '../../support/until.ts';
import type { Server } from './compare.ts';
import { bytesIn } from './log-folder.ts';
import { untilQuiet } from './quiet.ts';

export const QUEUES = 8;
/** What a member may hold in any case, with no memory limit. */
const MAX_MEMORY_MIB = 256;
/** The file that is being written stays, with whatever is dead in it. */
const UNFREED_BYTES = 64 * 1024 * 1024;
const FREED_WITHIN_MS = 3000;

export interface Broker extends Server {
  readonly address: string;
  readonly nameServer: string;
  readonly grpcPort: number;
  readonly credentials: ClientKeys | undefined;
  /** Where the master keeps messages. */
  readonly logFolder: string;
  connect(): Promise<RemotingClient>;
  addTopic(name: string, queues?: number): Promise<void>;
  /** Resolves once the space is free again. A broker that cannot free one topic's space does not have this. */
  dropTopic?(name: string): Promise<void>;
  addGroup(name: string): Promise<void>;
}

export interface BrokerPlan {
  /** The master included. */
  readonly copies: number;
  readonly flush: 'Sync' | 'Async';
  readonly isSigned: boolean;
}

/** `isPinned` leaves the tuner out. */
export async function startSluice(
  { copies, flush, isSigned }: BrokerPlan,
  {
    label = 'Sluice',
    isPinned = false,
    ...options
  }: ShardOptions & { label?: string; isPinned?: boolean } = {},
) {
  const settings = {
    storage: { flush, sizeBytes: 1024 ** 4 },
    auth: { mode: isSigned ? 'Required' : 'None' } as const,
    ...options.settings,
  };
  const shard = await Shard.start({ replicas: copies, ...options, settings });
  const pods = [...shard.pods.values()];
  const { remoting, messaging } = shard.master.ports;
  const at = { host: '127.0.0.1', port: remoting! };
  const address = `${at.host}:${at.port}`;
  shard.configure({ shards: [{ name: 'broker', address: at, peerAddress: at }] });
  if (!isPinned) attachTuner(pods);
  const logFolderOf = ({ name }: { name: string }) => join(shard.dataDir(name), 'log');
  const storedBytes = () => Math.max(...pods.map((pod) => bytesIn(logFolderOf(pod))));
  const bytesBeforeTopic = new Map<string, number>();
  return {
    label,
    shard,
    address,
    nameServer: address,
    grpcPort: messaging!,
    credentials: isSigned ? CREDENTIALS : undefined,
    pids: pods.map((pod) => pod.process.pid!),
    maxMemoryMib: MAX_MEMORY_MIB,
    logFolder: logFolderOf(shard.master),
    connect: () => shard.connect(shard.master, { binary: true }),
    async addTopic(name: string, queues = QUEUES) {
      using admin = await shard.connectAdmin();
      await createTopic(admin, name, queues);
      bytesBeforeTopic.set(name, storedBytes());
    },
    async dropTopic(topic: string) {
      using admin = await shard.connectAdmin();
      const { code, remark } = await admin.request(RequestCode.deleteTopic, { topic });
      if (code !== 0) throw new Error(`cannot delete the topic ${topic}: ${remark}`);
      const isFreed = () => storedBytes() <= bytesBeforeTopic.get(topic)! + UNFREED_BYTES;
      // Other topics may have grown meanwhile, so this wait may run out.
      await until(isFreed, FREED_WITHIN_MS).catch(() => undefined);
      await untilQuiet(pods.map((pod) => pod.process.pid!));
    },
    // Its first consumer makes it.
    addGroup: () => Promise.resolve(),
    [Symbol.asyncDispose]: () => shard.stop(),
  } satisfies Broker & { shard: Shard };
}

export type Sluice = Awaited<ReturnType<typeof startSluice>>;

/** Few threads for few cores. Its own shedding is off, since the load counts a refusal as an error. */
const TUNED = {
  sendMessageThreadPoolNums: 1,
  putMessageFutureThreadPoolNums: 1,
  pullMessageThreadPoolNums: 2 * availableParallelism(),
  serverSelectorThreads: 1,
  serverWorkerThreads: 1,
  haTransferBatchSize: 1024 * 1024,
  brokerFastFailureEnable: false,
  osPageCacheBusyTimeOutMills: 10_000,
  slaveTimeout: 20_000,
  syncFlushTimeout: 20_000,
  maxTransferCountOnMessageInDisk: 32,
  maxTransferBytesOnMessageInDisk: 256 * 1024,
  // It remembers what a connection may do. Every signature is still checked.
  authorizationStrategy: 'org.apache.rocketmq.auth.authorization.strategy.StatefulAuthorizationStrategy',
};

export async function startRocket(
  { copies, flush, isSigned }: BrokerPlan,
  hasProxy = false,
): Promise<Broker> {
  const credentials = isSigned ? ADMIN : undefined;
  const rocket = await startRocketMq({
    slaves: copies - 1,
    properties: { ...TUNED, flushDiskType: `${flush.toUpperCase()}_FLUSH` },
    admin: credentials,
    brokerHeapMiB: 2048,
    jvmFlags: ['-XX:+UseParallelGC', '-Drocketmq.serialize.type=ROCKETMQ'],
    hasProxy,
  });
  const { address } = rocket.brokers[0]!;
  const connect = () => RemotingClient.connect(address, { credentials, binary: true });
  return {
    label: 'RocketMQ',
    address,
    nameServer: rocket.nameServer,
    grpcPort: rocket.grpcPort,
    credentials,
    pids: rocket.brokers.map(({ pid }) => pid),
    isJvm: true,
    logFolder: join(rocket.folder, 'broker-0-0/store/commitlog'),
    connect,
    async addTopic(name, queues = QUEUES) {
      using admin = await connect();
      await createTopic(admin, name, queues, { attributes: '+message.type=NORMAL' });
      await createTopic(admin, `${name}-probe`, 1);
      // Sends fail until the slaves have joined.
      await until(
        async () =>
          (await admin.send(`${name}-probe`, 0, 'x', { i: toProperties({ WAIT: true }) })).code === 0,
        60_000,
      );
    },
    async addGroup(groupName) {
      using admin = await connect();
      const { code, remark } = await admin.request(
        RequestCode.updateGroup,
        {},
        JSON.stringify({ groupName }),
      );
      if (code !== 0) throw new Error(`cannot create the group ${groupName}: ${remark}`);
    },
    [Symbol.asyncDispose]: rocket.stop,
  };
}

async function createTopic(admin: RemotingClient, topic: string, queues: number, more = {}) {
  const { code, remark } = await admin.request(RequestCode.updateTopic, {
    topic,
    defaultTopic: 'TBW102',
    readQueueNums: queues,
    writeQueueNums: queues,
    perm: 6,
    topicFilterType: 'SINGLE_TAG',
    order: false,
    ...more,
  });
  if (code !== 0) throw new Error(`cannot create the topic ${topic}: ${remark}`);
}
