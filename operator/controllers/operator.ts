import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import { MAX_HISTORY_BYTES } from '../../runtime/control/history.ts';
import { clusterKeyOf, isDeclaration } from '../api/declarations.ts';
import { isDependent, type Resource, RESOURCE_KINDS } from '../api/kinds.ts';
import { brokerKeyOf, type RpcCluster } from '../api/rpc-cluster.ts';
import {
  type BrokerClusterStatus,
  type ClusterStatus,
  findCondition,
  type PendingDeletion,
  type RpcClusterStatus,
} from '../api/status.ts';
import { describeError, validateResource, validStored } from '../api/validate.ts';
import { LiveCluster, type LivePlan } from '../control/live-cluster.ts';
import { messageOf, StalledError } from '../platform/errors.ts';
import { idOf, keyOf, keyText } from '../platform/identity.ts';
import type { Platform, ResourceKey, StoredResource } from '../platform/platform.ts';
import { reconcileBrokerCluster } from './broker-cluster.ts';
import { reconcileBrokerUser, USER_SECRET_RECHECK_MS } from './broker-user.ts';
import { deletionOf } from './declaration-owners.ts';
import { Dependents } from './dependents.ts';
import { refreshServers } from './cluster-steps.ts';
import { baseName, type Context, type Outcome } from './context.ts';
import { COUNT_INTERVAL_MS, reconcileDeclaration } from './declaration.ts';
import { reportPaused, watchForFailover } from './hands-off.ts';
import { isServing } from './health.ts';
import { KeyExchange } from './key-exchange.ts';
import { type Notice, noticeIsolation } from './notices.ts';
import { report } from './report.ts';
import { reconcileRpcCluster } from './rpc-cluster.ts';
import { findBrokerFaults, findResourceFaults } from './settings.ts';
import { refreshShards } from './shard-status.ts';
import { Tenancy } from './tenancy.ts';
import { reconciling, stalled } from './verdict.ts';
import { WorkQueue } from '../platform/work-queue.ts';

const CONCURRENCY = 16;
const RETRY = { firstMs: 100, maxMs: 30_000 };

/**
 * A resource is reconciled again after this long, to notice what has no watch, such as a repaired Secret or the passing
 * of time.
 */
const RECHECK_MS = { Reconciling: 5000, Stalled: 15_000, Ready: 600_000 };
/** Secrets are polled by name, because a watch would need the right to list them all. */
const SECRET_RECHECK_MS = 30_000;

/** After a takeover, the links get this long to connect before their silence counts as a fault. */
const WARM_UP_MS = 3000;

/** The clusters have equal shares of this for the operator's own copies of their histories. */
const HISTORY_BUDGET_BYTES = 32 * 2 ** 20;

/** Runs every controller on one platform. */
export class Operator implements Context {
  readonly platform: Platform;
  readonly dependents: Dependents;
  readonly keys: KeyExchange;
  readonly #logger: Logger;
  readonly #namespace: string | undefined;
  /** Clusters have a queue of their own, so that no number of Topics or BrokerUsers makes them wait. */
  readonly #queues: Record<'clusters' | 'dependents', WorkQueue<ResourceKey>>;
  readonly #live = new Map<string, LiveCluster>();
  /** These are the requested deletions of each cluster, kept until its status lists them. */
  readonly #deletions = new Map<string, readonly PendingDeletion[]>();
  /** These resources have a status that this operator wrote, and did not inherit from the last one. */
  readonly #judged = new Set<string>();
  #startedAt = 0;
  #leads = false;

  /** `namespace` holds the operator's Lease. Statuses name it, so that the CLI can tell whether they are up to date. */
  constructor(platform: Platform, logger: Logger, namespace?: string) {
    this.#namespace = namespace;
    this.platform = platform;
    this.#logger = logger;
    this.dependents = new Dependents(platform);
    this.keys = new KeyExchange({
      offered: ({ metadata }, cluster) => {
        this.#wake(cluster);
        this.#wakeClients(cluster, metadata.namespace);
      },
      confirmed: (cluster) => {
        for (const it of this.dependents.of(cluster)) if (it.kind === 'BrokerUser') this.#wake(keyOf(it));
      },
    });
    const createQueue = (): WorkQueue<ResourceKey> =>
      new WorkQueue({
        identify: keyText,
        work: (key) => this.#reconcile(key),
        onError: (key, error) =>
          logger.warn({ ...key, error: messageOf(error) }, 'a reconcile failed and will be tried again'),
        concurrency: CONCURRENCY,
        backoff: RETRY,
      });
    this.#queues = { clusters: createQueue(), dependents: createQueue() };
  }

  get leads(): boolean {
    return this.#leads;
  }

  /** Starts the operator as a standby, which only watches for failovers until `setLeading` is called. */
  async start(): Promise<void> {
    await this.platform.start({
      changed: (key) => {
        this.findLive(key)?.syncMembers();
        this.keys.expire(key);
        for (const cluster of this.dependents.update(key)) this.#wake(cluster);
        this.#wake(key);
      },
      deleted: (resource) => this.#noteDeletion(resource),
      shardChanged: (key, shard, revision) => this.findLive(key)?.noticeShardRevision(shard, revision),
    });
    for (const queue of Object.values(this.#queues)) queue.start();
  }

  setLeading(leads: boolean): void {
    this.#leads = leads;
    this.#startedAt = performance.now();
    this.#judged.clear();
    this.#deletions.clear();
    for (const key of RESOURCE_KINDS.flatMap((kind) => this.platform.resources(kind)).map(keyOf)) {
      this.keys.forget(key);
      this.#wake(key);
    }
  }

  async stop(): Promise<void> {
    await Promise.all(Object.values(this.#queues).map((queue) => queue.stop()));
    this.#leads = false;
    await Promise.all(this.#live.values().map((live) => live.stop()));
    await this.platform.stop();
  }

  findLive(key: ResourceKey): LiveCluster | undefined {
    return this.#live.get(keyText(key));
  }

  goLive(plan: LivePlan): LiveCluster {
    const key = keyOf(plan.cluster);
    let live = this.findLive(key);
    if (!live) {
      const status = this.platform.resource(key)?.status as ClusterStatus | undefined;
      const changed = (): void => (plan.isStandby ? undefined : this.#wake(key));
      const maxHistoryBytes = (): number =>
        Math.min(MAX_HISTORY_BYTES, HISTORY_BUDGET_BYTES / this.#live.size);
      live = new LiveCluster(
        {
          platform: this.platform,
          logger: this.#logger.child(key),
          changed,
          maxHistoryBytes,
          findLive: (other) => this.findLive(other),
        },
        plan,
        status,
      );
      this.#live.set(keyText(key), live);
    }
    live.update(plan);
    return live;
  }

  askedDeletions(cluster: ResourceKey): readonly PendingDeletion[] {
    return this.#deletions.get(keyText(cluster)) ?? [];
  }

  /**
   * Notes the data that a deleted resource takes along. There is no finalizer, so a deletion never hangs, and one that
   * no operator sees keeps the data.
   */
  #noteDeletion(resource: StoredResource): void {
    const declaration = isDeclaration(resource) && validStored(resource.kind, resource);
    const deletion = declaration && deletionOf(declaration, resource);
    if (!this.#leads || !declaration || !deletion) return;
    const cluster = clusterKeyOf(declaration);
    // If the deletion waited for the pause to end, it would remove messages that were sent in the meantime.
    const broker = validStored('BrokerCluster', this.platform.resource(cluster) ?? {});
    if (!broker || broker.spec.paused) return;
    // The status may be from before the namespace lost the name.
    if (!new Tenancy(broker).mayDelete(declaration.metadata.namespace, deletion)) return;
    this.#deletions.set(keyText(cluster), [...this.askedDeletions(cluster), deletion]);
    this.#wake(cluster);
  }

  async #reconcile(key: ResourceKey): Promise<number | undefined> {
    const found = this.platform.resource(key);
    const stored = found?.metadata.deletionTimestamp ? undefined : found;
    await this.#forgetPredecessor(key, stored);
    if (!this.#leads) return stored && this.#standBy(stored);
    try {
      return stored && (await this.#serve(stored));
    } finally {
      if (key.kind === 'BrokerCluster') this.#wakeDependents(key);
    }
  }

  #wake(key: ResourceKey): void {
    this.#queues[isDependent(key) ? 'dependents' : 'clusters'].add(key);
  }

  #wakeDependents(broker: ResourceKey): void {
    for (const resource of this.dependents.of(broker)) this.#wake(keyOf(resource));
    this.#wakeClients(broker);
  }

  #wakeClients(broker: ResourceKey, namespace?: string): void {
    const isClient = (cluster: RpcCluster | undefined): boolean =>
      isDeepStrictEqual(cluster && brokerKeyOf(cluster), broker);
    for (const stored of this.platform.resources('RpcCluster', namespace))
      if (isClient(validStored('RpcCluster', stored))) this.#wake(keyOf(stored));
  }

  /**
   * Drops what the operator holds in memory for a deleted resource. Owner references remove its objects on the
   * platform.
   */
  async #forgetPredecessor(key: ResourceKey, stored: StoredResource | undefined): Promise<void> {
    const id = keyText(key);
    if (!stored) for (const memory of [this.#judged, this.#deletions]) memory.delete(id);
    if (!stored) this.keys.forget(key);
    const live = this.#live.get(id);
    if (live && (!stored || live.uid !== stored.metadata.uid || live.isStandby === this.#leads)) {
      this.#live.delete(id);
      this.keys.forget(key);
      await live.stop();
    }
  }

  async #standBy(stored: StoredResource): Promise<number | undefined> {
    const cluster = stored.kind === 'BrokerCluster' && validStored(stored.kind, stored);
    if (!cluster) return undefined;
    return (await watchForFailover(this, cluster, true)) ? SECRET_RECHECK_MS : RECHECK_MS.Reconciling;
  }

  async #serve(stored: StoredResource): Promise<number> {
    const id = idOf(stored);
    const isServed =
      stored.status?.observedGeneration === stored.metadata.generation &&
      findCondition(stored.status, 'Ready')?.status === 'True';
    const asked = this.askedDeletions(keyOf(stored));
    const outcome = await this.#judge(stored, isServed);
    const ageMs = this.findLive(keyOf(stored))?.ageMs ?? performance.now() - this.#startedAt;
    const isWarmingUp = isServed && !this.#judged.has(id) && ageMs < WARM_UP_MS;
    if (isWarmingUp && outcome.verdict.phase === 'Reconciling') return WARM_UP_MS - ageMs;
    this.#judged.add(id);
    await this.#report(stored, outcome);
    if (asked.length > 0 && outcome.tookDeletions)
      this.#deletions.set(
        id,
        this.askedDeletions(keyOf(stored)).filter((it) => !asked.includes(it)),
      );
    return Math.min(RECHECK_MS[outcome.verdict.phase], pollIntervalOf(validStored(stored.kind, stored)));
  }

  async #report(stored: StoredResource, outcome: Outcome): Promise<void> {
    const conditions = await report(this.platform, stored, outcome, this.#namespace);
    this.findLive(keyOf(stored))?.noteConditions(conditions);
  }

  async #judge(stored: StoredResource, isServed: boolean): Promise<Outcome> {
    const key = keyOf(stored);
    const broker = stored.kind === 'BrokerCluster' && validStored(stored.kind, stored);
    try {
      // Failover goes live first, so that no failure of the reconcile can hold it up.
      if (broker && !this.findLive(key)) await watchForFailover(this, broker, false);
      return await this.#control(checked(stored));
    } catch (error) {
      const live = this.findLive(key);
      const { details, isWhole = true } = live ? refreshStatus(live, stored) : {};
      const notices = await this.#reapplyNetworkPolicy(stored);
      if (error instanceof StalledError)
        return { verdict: stalled(error.reason, error.message), details, notices };
      // A brief API fault must not make a serving resource unready, and a lasting one must not hide an outage.
      if (!isServed || (!isWhole && live!.ageMs >= WARM_UP_MS))
        await this.#report(stored, { verdict: reconciling('Retrying', messageOf(error)), details, notices });
      throw error;
    }
  }

  /**
   * Applies the NetworkPolicy after a failed reconcile, so that no port stays open that the namespace has closed since.
   */
  async #reapplyNetworkPolicy(stored: StoredResource): Promise<Notice[]> {
    const cluster = validStored(stored.kind, stored);
    if (!cluster || isDependent(cluster) || this.platform.members(cluster).length === 0) return [];
    return this.platform.applyNetworkPolicy(cluster, baseName(cluster)).then(
      (policies) => [noticeIsolation(cluster, policies)],
      () => [],
    );
  }

  #control(resource: Resource): Outcome | Promise<Outcome> {
    if (resource.kind === 'BrokerUser') return reconcileBrokerUser(this, resource);
    if (isDeclaration(resource)) return reconcileDeclaration(this, resource);
    if (resource.spec.paused) return reportPaused(this, resource);
    return resource.kind === 'RpcCluster'
      ? reconcileRpcCluster(this, resource)
      : reconcileBrokerCluster(this, resource);
  }
}

/** Returns what the members report by now, for a cluster whose reconcile has failed. */
function refreshStatus(
  live: LiveCluster,
  stored: StoredResource,
): { details?: Outcome['details']; isWhole?: boolean } {
  const status = stored.status as BrokerClusterStatus | undefined;
  const wanted = Number(status?.readyMembers?.split('/')[1] ?? 0);
  const hasAllMembers = live.members().filter(isServing).length >= wanted;
  if (stored.kind === 'RpcCluster')
    return {
      details: status?.members && refreshServers(live, status as RpcClusterStatus, wanted),
      isWhole: hasAllMembers,
    };
  const details = status?.shards && refreshShards(live, status);
  return {
    details,
    isWhole: hasAllMembers && details?.shards?.every((it) => it.writable || it.replicas === 0),
  };
}

function pollIntervalOf(resource: Resource | undefined): number {
  if (!resource) return Infinity;
  if (resource.kind === 'BrokerUser') return USER_SECRET_RECHECK_MS;
  if (isDeclaration(resource)) return COUNT_INTERVAL_MS;
  if (resource.kind === 'BrokerCluster') return SECRET_RECHECK_MS;
  const { env = [], envFrom = [] } = resource.spec;
  const readsSecrets = env.some((it) => it.valueFrom?.secretKeyRef) || envFrom.some((it) => it.secretRef);
  return readsSecrets ? SECRET_RECHECK_MS : Infinity;
}

/** The API server checks specs too, but a stored one may be older than its rules. */
function checked(stored: StoredResource): Resource {
  const resource = validStored(stored.kind, stored);
  const result = resource ? { value: resource } : validateResource(stored.kind, stored);
  if ('errors' in result) throw new StalledError('InvalidSpec', result.errors.map(describeError).join('; '));
  const faults = isDependent(result.value)
    ? []
    : [...findResourceFaults(result.value), ...findBrokerFaults(result.value)];
  if (faults.length > 0) throw new StalledError('InvalidSpec', faults.join('; '));
  return result.value;
}
