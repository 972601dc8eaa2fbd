import { globSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { basename, dirname, resolve } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import type { ShardRecord } from '../../runtime/control/shard.ts';
import { type BrokerUser, secretNameOf } from '../api/broker-user.ts';
import type { Cluster, Resource, ResourceKind } from '../api/kinds.ts';
import type { Status } from '../api/status.ts';
import { baseName } from '../controllers/context.ts';
import { markStatusesStale } from '../controllers/stale-status.ts';
import { findHolder, type Manifests } from '../manifests/manifests.ts';
import { externalName, idOf, keyOf, keyText } from '../platform/identity.ts';
import type { LogLine } from '../platform/logs.ts';
import type * as P from '../platform/platform.ts';
import { pathIn, readFolder, writeFolder } from './data-dir.ts';
import { DebugPorts, forDebugging } from './debugging.ts';
import { holdDataDir } from './dev-socket.ts';
import { LocalGroup, type Machine } from './group.ts';
import { KeptPorts } from './kept-ports.ts';
import { readKeptStatus, saveKeptStatus } from './kept-status.ts';
import { LogHistory } from './log-history.ts';
import { serveLogs } from './log-socket.ts';
import { ensureSecretFolder, readUserFolder, writeUserFolder } from './secrets.ts';
import { ServiceDirectory } from './service-directory.ts';
import { LocalServices } from './services.ts';
import { ShardStore } from './shard-store.ts';

export interface LocalOptions {
  readonly manifests: Manifests;
  readonly dataDir: string;
  /** If this is set, the system chooses every port, and none is kept for the next run. */
  readonly ephemeralPorts: boolean;
  readonly allowHost?: string[];
  /** Debuggers can attach to the members of RpcClusters at the ports from this one on. */
  readonly debugPort?: number | undefined;
  readonly observer: LocalObserver;
}

interface LocalObserver {
  statusChanged(resource: P.StoredResource, previous: Status | undefined): void;
  event(resource: P.ResourceIdentity, event: P.ResourceEvent): void;
  output(line: LogLine): void;
}

interface Entry {
  resource: P.StoredResource;
  /** A module's relative path starts from this folder. */
  readonly folder: string;
  readonly groups: Map<string, LocalGroup>;
}

/** Runs members as child processes, with a folder for their volumes and forwarders for their Services. */
export class LocalPlatform implements P.Platform {
  readonly #options: LocalOptions;
  readonly #dataDir: string;
  readonly #entries = new Map<string, Entry>();
  readonly #machine: Machine;
  readonly #services: LocalServices;
  readonly #logs = new LogHistory();
  readonly #shards: ShardStore;
  #manifests: Manifests;
  #watcher: P.Watcher | undefined;
  /** This closes the sockets in the data folder, and so unlocks it. */
  readonly #sockets = new AsyncDisposableStack();

  constructor(options: LocalOptions) {
    this.#options = options;
    this.#dataDir = resolve(options.dataDir);
    const keptPorts = new KeptPorts(this.#dataDir, (cluster, event) => this.recordEvent(cluster, event));
    const directory = new ServiceDirectory(this.#dataDir);
    const resources = options.manifests.resources.map(({ resource }) => resource);
    const debugPorts = options.debugPort ? new DebugPorts(options.debugPort, resources) : undefined;
    this.#machine = { dataDir: this.#dataDir, keptPorts, directory, debugPorts };
    this.#services = new LocalServices((cluster) => this.members(cluster), keptPorts, directory);
    this.#shards = new ShardStore(this.#dataDir);
    this.#manifests = options.manifests;
    this.update(options.manifests);
  }

  /** Applies the manifests as `kubectl apply --prune` would. A cluster that is removed keeps its data. */
  update(manifests: Manifests): void {
    const before = new Map(this.#entries);
    this.#manifests = manifests;
    this.#entries.clear();
    for (const { resource: written, file } of manifests.resources) {
      const given = this.#adapt(written);
      const known = before.get(idOf(given));
      const isSame = isDeepStrictEqual((known?.resource as Resource | undefined)?.spec, given.spec);
      const generation = (known?.resource.metadata.generation ?? 0) + Number(!isSame);
      const resource = {
        ...given,
        metadata: { ...given.metadata, generation },
        status: known?.resource.status,
      };
      this.#entries.set(idOf(given), {
        resource,
        folder: dirname(resolve(file)),
        groups: known?.groups ?? new Map(),
      });
    }
    for (const [id, { groups, resource }] of before) {
      if (this.#entries.has(id)) continue;
      for (const group of groups.values()) void group.stop();
      this.#watcher?.deleted(resource);
    }
    for (const { resource } of new Map([...before, ...this.#entries]).values())
      this.#watcher?.changed(keyOf(resource));
  }

  async start(watcher: P.Watcher): Promise<void> {
    this.#sockets.defer(await holdDataDir(this.#dataDir, () => this.allResources()));
    this.#sockets.defer(await serveLogs(this.#dataDir, this.#logs));
    this.#machine.directory.start();
    if (!this.#options.ephemeralPorts) {
      const [first] = this.allResources();
      await this.#machine.keptPorts.open((message) => first && this.#repairReporter(first)(message));
      await this.#services.reserveStandardPorts(this.allResources());
    }
    for (const entry of this.#entries.values()) {
      const status = await readKeptStatus(
        this.#dataDir,
        entry.resource,
        this.#repairReporter(entry.resource),
      );
      entry.resource = { ...entry.resource, status };
    }
    this.#watcher = watcher;
    for (const resource of this.allResources()) watcher.changed(keyOf(resource));
  }

  async stop(): Promise<void> {
    this.#watcher = undefined;
    // Statuses are marked as stale first, because the socket goes on answering until the last member has ended.
    await markStatusesStale(this, 'sluice dev is stopping');
    // Services stop first, so that their stop hooks can publish and their messages are settled.
    await this.#stopGroups('RpcCluster');
    await Promise.all([this.#services.stop(), this.#stopGroups('BrokerCluster')]);
    await this.#machine.keptPorts.close();
    await this.#sockets.disposeAsync();
  }

  allResources(): P.StoredResource[] {
    return [...this.#entries.values()].map(({ resource }) => resource);
  }

  resource(key: P.ResourceKey): P.StoredResource | undefined {
    return this.#entries.get(keyText(key))?.resource;
  }

  resources(kind: ResourceKind, namespace?: string): P.StoredResource[] {
    return this.allResources().filter(
      (it) => it.kind === kind && it.metadata.namespace === (namespace ?? it.metadata.namespace),
    );
  }

  members(cluster: Cluster): P.Member[] {
    return [...(this.#entries.get(idOf(cluster))?.groups.values() ?? [])].flatMap((group) => group.members());
  }

  /** Shards of an earlier run are listed too, so that lowering `shards` between two runs drains them. */
  groups(cluster: Cluster): P.Group[] {
    const { groups } = this.#entryOf(cluster);
    const pattern = pathIn('', cluster, 'members', `${baseName(cluster)}-+([0-9])`);
    const earlier =
      cluster.kind === 'BrokerCluster'
        ? globSync(pattern, { cwd: this.#dataDir }).map((path) => basename(path))
        : [];
    return [...new Set([...groups.keys(), ...earlier])].map(
      (name) => groups.get(name)?.describe() ?? { name, replicas: 0, revision: '', available: 0 },
    );
  }

  readConfigMap(cluster: Cluster, name: string): Promise<P.ConfigMapContent | undefined> {
    return Promise.resolve(findHolder(this.#manifests, 'ConfigMap', cluster, name));
  }

  async readSecret(cluster: Cluster, name: string): Promise<P.Files | undefined> {
    return (
      findHolder(this.#manifests, 'Secret', cluster, name)?.data ??
      readFolder(pathIn(this.#dataDir, cluster, 'secrets', name))
    );
  }

  ensureSecret(cluster: Cluster, plan: P.SecretPlan): Promise<P.Secret> {
    return ensureSecretFolder(
      this.#dataDir,
      cluster,
      plan,
      findHolder(this.#manifests, 'Secret', cluster, plan.name)?.data,
      this.#repairReporter(cluster),
    );
  }

  writeSecret(cluster: Cluster, name: string, data: P.Files): Promise<void> {
    return writeFolder(pathIn(this.#dataDir, cluster, 'secrets', name), data);
  }

  readUserSecret(user: BrokerUser): Promise<P.UserSecret | undefined> {
    return readUserFolder(
      this.#dataDir,
      user,
      findHolder(this.#manifests, 'Secret', user, secretNameOf(user))?.data,
    );
  }

  writeUserSecret(
    user: BrokerUser,
    data: P.Files,
    replaces: P.UserSecret | undefined,
  ): Promise<P.UserSecret> {
    return writeUserFolder(this.#dataDir, user, data, replaces);
  }

  expose(cluster: Cluster, plan: P.ServicePlan): Promise<P.ServiceAddress> {
    return this.#services.expose(cluster, plan);
  }

  withdraw(cluster: Cluster, service: string): Promise<void> {
    return this.#services.withdraw(cluster, service);
  }

  /** Members listen only on loopback, so they need no network policy. */
  applyNetworkPolicy(): Promise<string[]> {
    return Promise.resolve([]);
  }

  /** Nothing evicts a local member, so there is no disruption budget. */
  budget(): Promise<void> {
    return Promise.resolve();
  }

  /** Only a person deletes the data folder, so the deletion policy has no effect here. */
  retain(): Promise<void> {
    return Promise.resolve();
  }

  async remove(cluster: Cluster, shard: string): Promise<void> {
    const { groups } = this.#entryOf(cluster);
    await groups.get(shard)?.stop();
    groups.delete(shard);
    for (const service of [shard, externalName(shard)]) await this.withdraw(cluster, service);
    await rm(pathIn(this.#dataDir, cluster, 'members', shard), { recursive: true, force: true });
  }

  run(cluster: Cluster, plan: P.GroupPlan): Promise<P.GroupState> {
    const { groups, folder } = this.#entryOf(cluster);
    const group =
      groups.get(plan.name) ??
      new LocalGroup(plan.name, this.#machine, {
        changed: () => this.#watcher?.changed(keyOf(cluster)),
        output: (member, text) => {
          const line = { member, timeMs: Date.now(), text };
          this.#logs.add(idOf(cluster), line);
          this.#options.observer.output(line);
        },
      });
    groups.set(plan.name, group);
    return group.run(cluster, plan, {
      workingDir: folder,
      manifests: this.#manifests,
      allowedHosts: this.#options.allowHost ?? [],
    });
  }

  replace(cluster: Cluster, { group, name }: P.Member): Promise<void> {
    return Promise.resolve(this.#entryOf(cluster).groups.get(group)?.restart(name));
  }

  readShard(cluster: Cluster, shard: string): Promise<P.StoredShard | undefined> {
    return this.#shards.read(cluster, shard);
  }

  writeShard(
    cluster: Cluster,
    shard: string,
    record: ShardRecord,
    replaces?: string,
  ): Promise<P.StoredShard> {
    return this.#shards.write(cluster, shard, record, replaces);
  }

  route(cluster: Cluster, shard: string, member: string): Promise<void> {
    return Promise.resolve(this.#services.route(cluster, shard, member));
  }

  writeStatus(resource: P.StoredResource, status: Status): Promise<void> {
    const entry = this.#entryOf(resource);
    const previous = entry.resource.status;
    entry.resource = { ...entry.resource, status };
    this.#options.observer.statusChanged(entry.resource, previous);
    return saveKeptStatus(this.#dataDir, resource, previous, status);
  }

  recordEvent(resource: P.ResourceIdentity, event: P.ResourceEvent): void {
    this.#options.observer.event(resource, event);
  }

  async #stopGroups(kind: Cluster['kind']): Promise<void> {
    const entries = [...this.#entries.values()].filter(({ resource }) => resource.kind === kind);
    await Promise.all(entries.flatMap(({ groups }) => [...groups.values()]).map((group) => group.stop()));
  }

  #adapt(resource: Resource): Resource {
    return this.#options.debugPort ? forDebugging(resource) : resource;
  }

  #repairReporter(resource: P.ResourceIdentity): (message: string) => void {
    return (message) => this.recordEvent(resource, { type: 'Warning', reason: 'StorageRepaired', message });
  }

  #entryOf(resource: P.ResourceIdentity): Entry {
    const entry = this.#entries.get(idOf(resource));
    if (!entry) throw new Error(`${idOf(resource)} is not in the manifests`);
    return entry;
  }
}
