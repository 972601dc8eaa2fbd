import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import { RECORDER_PATH } from '../../runtime/control/messages.ts';
import type { Report } from '../../runtime/control/report.ts';
import type { Settings } from '../../runtime/control/settings.ts';
import { StepDetector } from '../../runtime/control/wall-clock.ts';
import type { Cluster } from '../api/kinds.ts';
import { brokerKeyOf } from '../api/rpc-cluster.ts';
import type { ClusterStatus, Condition } from '../api/status.ts';
import type { Observation, ShardPolicy } from '../failover/decide.ts';
import { ShardDriver, type ShardState } from '../failover/driver.ts';
import { hostAndPort } from '../platform/identity.ts';
import type { Member, Platform, ResourceEvent, ResourceKey } from '../platform/platform.ts';
import { HistoryRecorder } from './history-recorder.ts';
import type { OperatorIdentity } from './identity.ts';
import { LagWatch, type Master } from './lag-watch.ts';
import { type LinkTarget, MemberLink } from './member-link.ts';
import { TuningLoop } from './tuning-loop.ts';

const REPLACEMENTS_INTERVAL_MS = 5000;

export interface LiveGroup {
  /** A standby operator and a paused cluster have no settings to send. */
  readonly settings?: Settings;
  /** Only a broker's shard has a failover policy. */
  readonly failover?: ShardPolicy;
}

export interface LivePlan {
  readonly cluster: Cluster;
  readonly identity: OperatorIdentity;
  readonly groups: ReadonlyMap<string, LiveGroup>;
  /** A standby operator only watches for a failover that the leader does not make. */
  readonly isStandby?: boolean;
}

/** This combines what the platform knows of a member with what its control channel has said. */
export interface MemberView extends Member {
  readonly pid?: number;
  readonly startedAt?: string;
  readonly report?: Report;
  readonly linkFailure?: string;
  /** This is true if the member's certificate is not accepted, as after a new CA. Only replacing it mends that. */
  readonly isUntrusted?: boolean;
}

export interface LiveContext {
  readonly platform: Platform;
  readonly logger: Logger;
  /** This is called when something that the cluster's status shows has changed. */
  readonly changed: () => void;
  /** The operator's own copy of the cluster's history may take this much. */
  readonly maxHistoryBytes: () => number;
  readonly findLive: (key: ResourceKey) => LiveCluster | undefined;
}

/**
 * Runs the control links, the tuner, the failover and the history of one cluster. They react to members' reports, and
 * never wait in the reconcile queue.
 */
export class LiveCluster {
  readonly tuning: TuningLoop;
  readonly #context: LiveContext;
  /** A standby operator records nothing. */
  readonly #history: HistoryRecorder | undefined;
  readonly #links = new Map<string, MemberLink>();
  readonly #drivers = new Map<string, ShardDriver>();
  readonly #startedAt = performance.now();
  readonly #clock = new StepDetector();
  readonly #lagWatch = new LagWatch({
    reports: () =>
      this.#links
        .values()
        .flatMap(({ report }) => (report ? [report] : []))
        .toArray(),
    masters: () => this.#findBroker()?.masters() ?? new Map(),
    measured: (lags) => this.tuning.observeLags(lags),
  });
  #members: Member[] = [];
  /** The platform is ending these members. One that only lingers may have crashed. */
  #ending = new Set<string>();
  #plan: LivePlan;
  #hasNewReplacements = false;
  #replacementsShownAt = -Infinity;

  /** `resumeFrom` is what the last operator decided, so that a takeover resizes nothing. */
  constructor(context: LiveContext, plan: LivePlan, resumeFrom: ClusterStatus | undefined) {
    this.#context = context;
    this.#plan = plan;
    this.#history = plan.isStandby ? undefined : this.#createRecorder(resumeFrom?.conditions);
    this.tuning = new TuningLoop(plan.cluster, resumeFrom?.tuning, (event) => {
      if (event) this.recordEvent(event);
      this.#directAll();
      context.changed();
    });
  }

  get uid(): string | undefined {
    return this.#plan.cluster.metadata.uid;
  }

  get isStandby(): boolean {
    return this.#plan.isStandby === true;
  }

  get ageMs(): number {
    return performance.now() - this.#startedAt;
  }

  update(plan: LivePlan): void {
    this.#plan = plan;
    if (!plan.cluster.spec.paused) this.tuning.configure(plan.cluster);
    for (const [name, driver] of this.#drivers) {
      if (plan.groups.has(name)) continue;
      this.#drivers.delete(name);
      void driver.stop();
    }
    for (const [name, { failover }] of plan.groups) {
      if (failover && !this.#drivers.has(name)) this.#drivers.set(name, this.#createDriver(name, failover));
    }
    this.syncMembers();
    this.#directAll();
  }

  /**
   * Opens a link to every member that has an address. An unready member reports why, and a terminating master hands
   * over.
   */
  syncMembers(): void {
    const listed = this.#context.platform.members(this.#plan.cluster);
    this.#ending = new Set(listed.filter(({ terminating }) => terminating).map(({ name }) => name));
    // A pod that is deleted by force runs on for a moment, which is enough for a master to hand over.
    const lingering = this.#members
      .filter(
        ({ name }) => this.#links.get(name)?.replica && !listed.find((member) => member.name === name)?.host,
      )
      .map((member) => ({ ...member, terminating: true }));
    this.#members = [
      ...listed.filter(({ name }) => !lingering.some((member) => member.name === name)),
      ...lingering,
    ];
    this.tuning.expect(this.#members.map(({ name }) => name));
    const targets = new Map(this.#members.map((member) => [member.name, this.#targetOf(member)]));
    for (const [name, link] of this.#links) {
      if (isDeepStrictEqual(link.target, targets.get(name))) continue;
      link.stop();
      this.#links.delete(name);
      this.tuning.forget(name);
    }
    for (const { name, group } of this.#members) {
      const target = targets.get(name);
      if (target && !this.#links.has(name)) this.#links.set(name, this.#createLink(target, group));
    }
    this.#noteMembers();
    this.#askTerminatingToStepDown();
    for (const driver of this.#drivers.values()) driver.evaluate();
  }

  members(): MemberView[] {
    return this.#members
      .map((member) => {
        const link = this.#links.get(member.name);
        return {
          ...member,
          pid: link?.pid,
          startedAt: link?.startedAt,
          report: link?.report,
          linkFailure: link?.failure,
          isUntrusted: link?.isUntrusted,
        };
      })
      .toSorted((a, b) => a.name.localeCompare(b.name));
  }

  shard(name: string): ShardState {
    return this.#drivers.get(name)?.state ?? { writable: false };
  }

  /** Returns the link to each shard's master, keyed by shard. A shard with no reachable master maps to undefined. */
  masters(): Map<string, Master | undefined> {
    return new Map(
      this.#drivers
        .entries()
        .map(([shard, { state }]) => [shard, this.#links.get(state.record?.master?.name ?? '')]),
    );
  }

  /**
   * Resolves to the members of a broker that are known to have the present settings. A link keeps its order, so a
   * member that answers a command has taken all that was sent before.
   */
  async confirmSettings(): Promise<string[]> {
    const asked = [...this.#links].map(([name, link]) => link.command({ name: 'position' }).then(() => name));
    return (await Promise.allSettled(asked)).flatMap((it) => (it.status === 'fulfilled' ? it.value : []));
  }

  noticeShardRevision(shard: string, revision: string | undefined): void {
    this.#drivers.get(shard)?.noticeRevision(revision);
  }

  /** Records an event on the platform and in the history. */
  recordEvent(event: ResourceEvent): void {
    this.#context.platform.recordEvent(this.#plan.cluster, event);
    this.#history?.step.addEvent(event, Date.now());
  }

  noteConditions(conditions: readonly Condition[]): void {
    this.#history?.step.setConditions(conditions, Date.now());
  }

  async stop(): Promise<void> {
    this.#history?.stop();
    for (const link of this.#links.values()) link.stop();
    await Promise.all(this.#drivers.values().map((driver) => driver.stop()));
  }

  /**
   * Tells terminating members to step down before they get their signal, so that they can forward calls while their
   * Service moves.
   */
  #askTerminatingToStepDown(): void {
    for (const { name } of this.#members.filter(
      ({ terminating, group }) => terminating && this.#drivers.has(group),
    ))
      this.#links.get(name)?.send({ type: 'command', id: 0, command: { name: 'stepDown', isLeaving: true } });
  }

  #findBroker(): LiveCluster | undefined {
    const { cluster } = this.#plan;
    const key = cluster.kind === 'RpcCluster' ? brokerKeyOf(cluster) : undefined;
    return key && this.#context.findLive(key);
  }

  #targetOf({ name, host, ports }: Member): LinkTarget | undefined {
    if (!host) return undefined;
    return {
      memberName: name,
      url: `wss://${hostAndPort(host, ports.control)}${this.isStandby ? '' : RECORDER_PATH}`,
      identity: this.#plan.identity,
    };
  }

  #noteMembers(): void {
    this.#history?.step.setMembers(
      this.#members.map(({ name }) => ({
        name,
        startedAt: this.#links.get(name)?.startedAt,
        terminating: this.#ending.has(name),
      })),
      Date.now(),
    );
  }

  #createRecorder(conditions: readonly Condition[] | undefined): HistoryRecorder {
    return new HistoryRecorder(
      {
        links: () => [...this.#links.values()],
        tuning: () => ({ status: this.tuning.status, mode: this.#plan.cluster.spec.tuning.mode }),
        maxBytes: this.#context.maxHistoryBytes,
      },
      this.#context.logger,
      conditions,
    );
  }

  #createLink(target: LinkTarget, group: string): MemberLink {
    const evaluate = (): void => this.#drivers.get(group)?.evaluate();
    const link: MemberLink = new MemberLink(target, {
      opened: () => {
        // This comes before the record, which may make the member a master that has to choose the shard's time.
        this.#sendClock(link, group);
        this.#direct(link, group);
        this.#askTerminatingToStepDown();
        // The driver gives the stored record to every link that lacks it.
        evaluate();
        this.#noteMembers();
        this.#history?.noteLink();
        this.#context.changed();
      },
      reported: (report, previous, happenings) => {
        if (this.#plan.isStandby) return;
        this.#sendClock(link, group);
        this.#history?.step.addReport(target.memberName, report, happenings, Date.now());
        if (!this.#plan.cluster.spec.paused) this.tuning.observe(target.memberName, report);
        if (report.load.subscriptions) void this.#lagWatch.poll();
        if (!isDeepStrictEqual(shownInStatus(report), shownInStatus(previous))) this.#context.changed();
        this.#noteReplacements(report, previous);
      },
      replicaChanged: evaluate,
      warned: ({ reason, message }) => {
        if (this.#plan.isStandby) return;
        this.recordEvent({ type: 'Warning', reason, message: `${target.memberName}: ${message}` });
      },
      closed: () => {
        this.tuning.forget(target.memberName);
        if (this.#links.get(target.memberName) === link) this.syncMembers();
        this.#context.changed();
      },
    });
    return link;
  }

  /**
   * Limits how often lost workers cause a status write, since workers can crash in a loop. A later report shows what
   * was left out.
   */
  #noteReplacements(report: Report, previous: Report | undefined): void {
    const latest = (it: Report | undefined): string | undefined => it?.load.replacements.at(-1)?.time;
    this.#hasNewReplacements ||= latest(report) !== latest(previous);
    const now = performance.now();
    if (!this.#hasNewReplacements || now - this.#replacementsShownAt < REPLACEMENTS_INTERVAL_MS) return;
    this.#hasNewReplacements = false;
    this.#replacementsShownAt = now;
    this.#context.changed();
  }

  #createDriver(shard: string, firstPolicy: ShardPolicy): ShardDriver {
    const { platform, logger, changed } = this.#context;
    return new ShardDriver(
      {
        isStandby: () => this.isStandby,
        policy: () => this.#plan.groups.get(shard)?.failover ?? firstPolicy,
        observe: () => this.#linksOf(shard).flatMap(([member, link]) => observation(member, link) ?? []),
        read: () => platform.readShard(this.#plan.cluster, shard),
        write: (record, replaces) => platform.writeShard(this.#plan.cluster, shard, record, replaces),
        route: (member) => platform.route(this.#plan.cluster, shard, member),
        publish: (record) => {
          for (const [, link] of this.#linksOf(shard)) link.send({ type: 'record', record });
        },
        recordEvent: (event) => this.recordEvent(event),
        changed,
      },
      logger.child({ shard }),
    );
  }

  #linksOf(group: string): [Member, MemberLink][] {
    return this.#members.flatMap((member): [Member, MemberLink][] => {
      const link = this.#links.get(member.name);
      return link && member.group === group ? [[member, link]] : [];
    });
  }

  #sendClock(link: MemberLink, group: string): void {
    if (this.#drivers.has(group) && !this.isStandby)
      link.sendClock(this.#clock.read(Date.now(), performance.now()));
  }

  #directAll(): void {
    for (const group of this.#plan.groups.keys()) {
      for (const [, link] of this.#linksOf(group)) this.#direct(link, group);
    }
  }

  #direct(link: MemberLink, group: string): void {
    const settings = this.#plan.groups.get(group)?.settings;
    if (!settings) return;
    link.send({ type: 'configure', settings });
    const { sizes, pin, status } = this.tuning;
    link.send({ type: 'resize', sizes, pin, replicasNeeded: status.replicasNeeded });
  }
}

/**
 * Builds what failover knows of a member. A terminating master counts as leaving only when it says so, after it has
 * answered its calls.
 */
function observation({ host, ports, terminating }: Member, { replica }: MemberLink): Observation | undefined {
  const { replication: replicationPort, remoting: remotingPort } = ports;
  if (!replica || !host || !replicationPort || !remotingPort) return undefined;
  return {
    ...replica,
    leaving: replica.leaving || (terminating && replica.role !== 'Master'),
    host,
    replicationPort,
    remotingPort,
  };
}

/**
 * Returns the parts of a report whose change calls for a reconcile. Message counts change all the time, so they are
 * polled instead.
 */
function shownInStatus(report: Report | undefined): unknown[] {
  const { declared, holder, unsignedHosts, conflicts, contents, hasRejoined } = report?.broker ?? {};
  const topics = declared?.topics.map(({ name, queues, room }) => [name, queues, room?.limit]);
  const groups = declared?.groups.map(({ name, maxRetries, isOrdered }) => [name, maxRetries, isOrdered]);
  const ofBroker = [topics, groups, declared?.deleted, declared?.refused, holder, unsignedHosts, conflicts];
  return [report?.ready, report?.problem, report?.threads, ofBroker, contents, hasRejoined];
}
