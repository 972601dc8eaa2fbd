import type { Logger } from 'pino';
import { type Resource, RESOURCE_KINDS } from '../api/kinds.ts';
import { type ClusterStatus, findCondition } from '../api/status.ts';
import { describeError, validateResource } from '../api/validate.ts';
import { LiveCluster, type LivePlan } from '../control/live-cluster.ts';
import { messageOf, StalledError } from '../platform/errors.ts';
import { idOf, keyOf, keyText } from '../platform/identity.ts';
import type { Platform, ResourceKey, StoredResource } from '../platform/platform.ts';
import { declaredTopics, reconcileBrokerCluster, standBy } from './broker-cluster.ts';
import type { Context, Outcome } from './context.ts';
import { report } from './report.ts';
import { reconcileRpcCluster } from './rpc-cluster.ts';
import { findResourceFaults } from './settings.ts';
import { clusterKeyOf, reconcileTopic } from './topic.ts';
import { reconciling, stalled } from './verdict.ts';
import { WorkQueue } from './work-queue.ts';

const CONCURRENCY = 16;
const RETRY = { firstMs: 100, maxMs: 30_000 };

/** Changes wake a resource. These catch what has no watch, such as a repaired Secret or the passing of time. */
const RECHECK_MS = { Reconciling: 5000, Stalled: 15_000, Ready: 600_000 };
/** A broker's keys are copied from its users' Secrets. */
const KEYS_RECHECK_MS = 60_000;

/** After a takeover, links need a moment before their silence means anything. */
const WARM_UP_MS = 3000;

/** Runs every controller on one platform. */
export class Operator implements Context {
  readonly platform: Platform;
  readonly #logger: Logger;
  readonly #queue: WorkQueue<ResourceKey>;
  readonly #live = new Map<string, LiveCluster>();
  /** The cluster of each Topic, which a deleted one can no longer name. */
  readonly #topicClusters = new Map<string, { cluster: ResourceKey; generation?: number; uid?: string }>();
  /** Resources whose status is this operator's own work, not inherited from the last one. */
  readonly #judged = new Set<string>();
  #startedAt = 0;
  #leads = false;

  constructor(platform: Platform, logger: Logger) {
    this.platform = platform;
    this.#logger = logger;
    this.#queue = new WorkQueue({
      identify: keyText,
      work: (key) => this.#reconcile(key),
      onError: (key, error) =>
        logger.warn({ ...key, error: messageOf(error) }, 'a reconcile failed and will be tried again'),
      concurrency: CONCURRENCY,
      backoff: RETRY,
    });
  }

  /** Until `lead`, it only stands by for failovers. */
  async start(): Promise<void> {
    await this.platform.start({
      changed: (key) => {
        this.findLive(key)?.syncMembers();
        this.#queue.add(key);
      },
      shardChanged: (key, shard, revision) => this.findLive(key)?.noticeShardRevision(shard, revision),
    });
    this.#queue.start();
  }

  lead(): void {
    this.#leads = true;
    this.#startedAt = performance.now();
    for (const kind of RESOURCE_KINDS)
      for (const resource of this.platform.resources(kind)) this.#queue.add(keyOf(resource));
  }

  async stop(): Promise<void> {
    await this.#queue.stop();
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
      const changed = (): void => (plan.isStandby ? undefined : this.#queue.add(key));
      live = new LiveCluster(
        { platform: this.platform, logger: this.#logger.child(key), changed },
        plan,
        status?.tuning,
      );
      this.#live.set(keyText(key), live);
    }
    live.update(plan);
    return live;
  }

  async #reconcile(key: ResourceKey): Promise<number | undefined> {
    const found = this.platform.resource(key);
    const stored = found?.metadata.deletionTimestamp ? undefined : found;
    await this.#forgetPredecessor(key, stored);
    if (!this.#leads) return stored && this.#standBy(stored);
    try {
      return stored && (await this.#serve(stored));
    } finally {
      if (key.kind === 'BrokerCluster') {
        for (const topic of declaredTopics(this.platform, key.namespace, key.name))
          this.#queue.add(keyOf(topic));
      }
    }
  }

  /** Owner references remove what a deleted resource had on the platform. This removes what it had here. */
  async #forgetPredecessor(key: ResourceKey, stored: StoredResource | undefined): Promise<void> {
    const id = keyText(key);
    if (!stored) this.#judged.delete(id);
    const topic = this.#topicClusters.get(id);
    if (topic && (!stored || topic.uid !== stored.metadata.uid)) {
      this.#topicClusters.delete(id);
      this.#queue.add(topic.cluster);
    }
    const live = this.#live.get(id);
    if (live && (!stored || live.uid !== stored.metadata.uid || live.isStandby === this.#leads)) {
      this.#live.delete(id);
      await live.stop();
    }
  }

  async #standBy(stored: StoredResource): Promise<number | undefined> {
    const resource = stored.kind === 'BrokerCluster' && validateResource(stored.kind, stored);
    if (!resource || 'errors' in resource) return undefined;
    return (await standBy(this, resource.value)) ? undefined : RECHECK_MS.Reconciling;
  }

  async #serve(stored: StoredResource): Promise<number> {
    const isServed =
      stored.status?.observedGeneration === stored.metadata.generation &&
      findCondition(stored.status, 'Ready')?.status === 'True';
    let outcome: Outcome;
    try {
      outcome = await this.#control(stored);
    } catch (error) {
      if (!(error instanceof StalledError)) {
        // A passing fault of the API does not make a serving resource unready.
        if (!isServed)
          await report(this.platform, stored, { verdict: reconciling('Retrying', messageOf(error)) });
        throw error;
      }
      outcome = { verdict: stalled(error.reason, error.message) };
    }
    const ageMs = this.findLive(keyOf(stored))?.ageMs ?? performance.now() - this.#startedAt;
    const isWarmingUp = isServed && !this.#judged.has(idOf(stored)) && ageMs < WARM_UP_MS;
    if (isWarmingUp && outcome.verdict.phase === 'Reconciling') return WARM_UP_MS - ageMs;
    this.#judged.add(idOf(stored));
    await report(this.platform, stored, outcome);
    return Math.min(
      RECHECK_MS[outcome.verdict.phase],
      stored.kind === 'BrokerCluster' ? KEYS_RECHECK_MS : Infinity,
    );
  }

  #control(stored: StoredResource): Outcome | Promise<Outcome> {
    const resource = checked(stored);
    if (resource.kind === 'RpcCluster') return reconcileRpcCluster(this, resource);
    if (resource.kind === 'BrokerCluster') return reconcileBrokerCluster(this, resource);

    const id = idOf(resource);
    const { generation, uid } = resource.metadata;
    if (this.#topicClusters.get(id)?.generation !== generation) {
      this.#topicClusters.set(id, { cluster: clusterKeyOf(resource), generation, uid });
      this.#queue.add(clusterKeyOf(resource));
    }
    return reconcileTopic(this, resource);
  }
}

/** The API server checks specs too, but a stored one may be older than its rules. */
function checked(stored: StoredResource): Resource {
  const result = validateResource(stored.kind, stored);
  if ('errors' in result) throw new StalledError('InvalidSpec', result.errors.map(describeError).join('; '));
  const faults = result.value.kind === 'Topic' ? [] : findResourceFaults(result.value);
  if (faults.length > 0) throw new StalledError('InvalidSpec', faults.join('; '));
  return result.value;
}
