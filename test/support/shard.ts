// Real broker pods under the real failover decision, with each pod's own port in reach and no Service in between.
import { mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { decideShard } from '../../operator/failover/decide.ts';
import { RequestCode } from '../../runtime/broker/remoting/codes.ts';
import { BROKER_NODE_FLAGS } from '../../runtime/control/pod-config.ts';
import type { BrokerSettings, Sizes } from '../../runtime/control/settings.ts';
import type { ShardRecord } from '../../runtime/control/shard.ts';
import { DEFAULT_SCHEDULER, type Pod, startPod } from './pod.ts';
import { type ClientOptions, RemotingClient } from './remoting-client.ts';
import { until } from './until.ts';

export const CREDENTIALS = { accessKey: 'tester', secretKey: 'a-secret-for-tests' };
export const ADMIN = { accessKey: 'admin', secretKey: 'another-secret' };
const KEYS = Object.fromEntries(
  Object.entries({ client: CREDENTIALS, admin: ADMIN }).flatMap(([user, keys]) =>
    Object.entries(keys).map(([key, value]) => [`${user}.${key}`, value]),
  ),
);

export interface ShardOptions {
  replicas?: number;
  settings?: { [Key in keyof BrokerSettings]?: Partial<BrokerSettings[Key]> };
  sizes?: Partial<Sizes>;
  execArgv?: string[];
  /** The entry point of the release that the members start with. */
  script?: URL;
  /** Stands in for the operator's decision. */
  decide?: typeof decideShard;
  /** The files of a TLS Secret. */
  serverTls?: Record<string, string>;
  /** Gives the port that the others reach a member's replication port by. */
  replicationPortOf?: (pod: Pod) => number;
  /** Runs before the members start, with their folders made. */
  prepare?: (shard: Shard) => Promise<unknown>;
}

export class Shard {
  readonly pods = new Map<string, Pod>();
  /** The operator does not hear these members. */
  readonly unreachable = new Set<string>();
  readonly members: string[];
  readonly folder: string;
  settings: BrokerSettings;
  record: ShardRecord | undefined;
  /** While true, the record does not change. */
  operatorAway = false;
  readonly #options: ShardOptions;

  static async start(options: ShardOptions = {}) {
    const shard = new Shard(await mkdtemp(join(tmpdir(), 'sluice-shard-')), options);
    for (const [folder, files] of Object.entries({ keys: KEYS, tls: options.serverTls ?? {} })) {
      await mkdir(join(shard.folder, folder));
      for (const [name, value] of Object.entries(files))
        await writeFile(join(shard.folder, folder, name), `${value}\n`);
    }
    for (const name of shard.members) await mkdir(shard.dataDir(name));
    await options.prepare?.(shard);
    try {
      await Promise.all(shard.members.map((name) => shard.startMember(name)));
      await Promise.all([...shard.pods.values()].map((pod) => pod.until(() => pod.report?.ready)));
      using client = await shard.connect();
      // It is answered once all that the master has logged is acknowledged, the declared topics included.
      await client.request(RequestCode.maxOffset, { topic: 'orders', queueId: 0 });
    } catch (error) {
      await shard.stop();
      throw error;
    }
    return shard;
  }

  constructor(folder: string, options: ShardOptions) {
    const { replicas = 3 } = options;
    this.folder = folder;
    this.#options = options;
    this.members = Array.from({ length: replicas }, (_, index) => `broker-${index}`);
    const address = { host: '127.0.0.1', port: 10_911 };
    this.settings = {
      kind: 'BrokerCluster',
      scheduler: DEFAULT_SCHEDULER,
      replication: {
        mode: 'Sync',
        minInSync: Math.min(2, replicas),
        timeoutMs: 2500,
        onTimeout: 'Error',
        catchUpBytesPerSecond: 64 * 2 ** 20,
      },
      storage: { sizeBytes: 10 * 1024 ** 3, flush: 'Sync', retentionMs: 72 * 3_600_000, whenFull: 'Reject' },
      auth: {
        mode: 'Required',
        users: [
          { name: 'client', publish: ['*'], subscribe: ['*'], administer: [] },
          { name: 'admin', publish: [], subscribe: [], administer: ['*'] },
        ],
      },
      tlsMode: options.serverTls && 'Permissive',
      autoCreateTopics: true,
      topics: [{ name: 'orders', queues: 8 }],
      groups: [],
      shards: [{ name: 'broker', address, peerAddress: address }],
    };
    this.configure(options.settings);
  }

  get master() {
    return this.pods.get(this.record!.master!.name)!;
  }

  get followers() {
    return [...this.pods.values()].filter((pod) => pod !== this.master);
  }

  dataDir(name: string) {
    return join(this.folder, name);
  }

  configure(changes: ShardOptions['settings'] = {}) {
    const merged = Object.entries(this.settings).map(([key, value]) => {
      const change = changes[key as keyof BrokerSettings] ?? value;
      return [key, change?.constructor === Object ? Object.assign({}, value, change) : change];
    });
    this.settings = Object.fromEntries(merged);
    for (const pod of this.pods.values()) pod.send({ type: 'configure', settings: this.settings });
  }

  async startMember(name: string, script = this.#options.script) {
    const { sizes, serverTls } = this.#options;
    const execArgv = [...BROKER_NODE_FLAGS, ...(this.#options.execArgv ?? [])];
    const folders = {
      dataDir: this.dataDir(name),
      keysDir: join(this.folder, 'keys'),
      serverTlsDir: serverTls && join(this.folder, 'tls'),
    };
    const workload = { kind: 'BrokerCluster', shardName: 'broker', ...folders } as const;
    const pod = await startPod({ name, workload, settings: this.settings, sizes, execArgv, script });
    this.pods.set(name, pod);
    pod.on('replica', () => this.#decide());
    void pod.exited.then(() => this.pods.get(name) === pod && this.pods.delete(name));
    if (this.record) pod.send({ type: 'record', record: this.record });
    return pod;
  }

  connect(pod = this.master, options: ClientOptions = {}) {
    return RemotingClient.connect(`127.0.0.1:${pod.ports.remoting}`, {
      credentials: CREDENTIALS,
      ...options,
    });
  }

  connectAdmin() {
    return this.connect(this.master, { credentials: ADMIN });
  }

  /** Resolves once a master of a later epoch takes writes. */
  async awaitMasterAfter(epoch: number) {
    await until(
      () =>
        this.record!.epoch > epoch &&
        this.record!.master &&
        this.master?.report?.ready &&
        this.master.replica?.writable,
    );
  }

  async killMaster() {
    const { master, record } = this;
    await master.stop();
    if (this.members.length === 1) await this.startMember(master.name);
    await this.awaitMasterAfter(record!.epoch);
    return master.name;
  }

  /** Kills every member, calls `meanwhile`, and starts them again. */
  async restartAll(meanwhile?: () => Promise<unknown>) {
    const { epoch } = this.record!;
    this.operatorAway = true;
    await Promise.all([...this.pods.values()].map((pod) => pod.stop()));
    await meanwhile?.();
    await Promise.all(this.members.map((name) => this.startMember(name)));
    this.operatorAway = false;
    await this.awaitMasterAfter(epoch);
  }

  async stop() {
    await Promise.all([...this.pods.values()].map((pod) => pod.stop()));
    await rm(this.folder, { recursive: true, force: true });
  }

  [Symbol.asyncDispose]() {
    return this.stop();
  }

  #decide() {
    if (this.operatorAway) return;
    const reachable = [...this.pods.values()].filter(
      ({ name, replica }) => replica && !this.unreachable.has(name),
    );
    const observations = reachable.map((pod) => ({
      ...pod.replica!,
      host: '127.0.0.1',
      replicationPort: this.#options.replicationPortOf?.(pod) ?? pod.ports.replication!,
      remotingPort: pod.ports.remoting!,
    }));
    const policy = { members: this.members, minInSync: this.settings.replication.minInSync };
    const decision = (this.#options.decide ?? decideShard)(this.record, observations, policy);
    if (decision.kind === 'write') this.record = decision.record;
    const { record } = this;
    for (const pod of reachable) {
      if (record && (decision.kind === 'write' || pod.replica!.version !== record.version))
        pod.send({ type: 'record', record });
    }
  }
}
