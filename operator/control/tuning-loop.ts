import { isDeepStrictEqual } from 'node:util';
import type { Report } from '../../runtime/control/report.ts';
import { type Pin, Sizes } from '../../runtime/control/settings.ts';
import type { Cluster } from '../api/kinds.ts';
import type { TuningStatus } from '../api/status.ts';
import { boundsOf } from './cluster-bounds.ts';
import type { ResourceEvent } from '../platform/platform.ts';
import type { LagSample } from '../tuning/backlog.ts';
import { pinBounds, startingSizes } from '../tuning/bounds.ts';
import { poolsPastKnee } from '../tuning/searches.ts';
import { SHORTEST_WINDOW_MS } from '../tuning/situation.ts';
import { addSample, LAG_LASTS_MS } from '../tuning/subscriptions.ts';
import { tune, type TuningDecision, type TuningHistory, type TuningInput } from '../tuning/tune.ts';

/** A recommendation is kept for this long, because it would otherwise change with every report. */
const ADVICE_LASTS_MS = 60_000;
const KEPT_REPORTS = 10;
const KEPT_CHANGES = 5;

/** Runs the tuner on one cluster's reports and holds the sizes in force. */
export class TuningLoop {
  pin: Pin | undefined;
  status!: TuningStatus;
  sizes: Sizes;
  readonly #members = new Map<string, { reports: Report[]; receivedAt: number }>();
  readonly #lags = new Map<string, readonly LagSample[]>();
  readonly #changed: (event?: ResourceEvent) => void;
  readonly #now: () => number;
  #cluster: Cluster;
  #expected: readonly string[] = [];
  #history: TuningHistory = {};
  #changes: NonNullable<TuningStatus['changes']> = [];
  #advice: { reason: string; until: number } | undefined;

  /** `changed` is called when `status` changes. It gets an event if the sizes have changed too. */
  constructor(
    cluster: Cluster,
    resumeFrom: TuningStatus | undefined,
    changed: (event?: ResourceEvent) => void,
    now = (): number => performance.now(),
  ) {
    this.#changed = changed;
    this.#now = now;
    this.#cluster = cluster;
    this.sizes = Sizes.safeParse(resumeFrom).data ?? startingSizes(boundsOf(cluster));
    if (resumeFrom) {
      const { changes = [], limit, secondLimit, replicasNeeded } = resumeFrom;
      const replicas = replicasNeeded === undefined ? undefined : { stated: replicasNeeded };
      this.#changes = changes;
      // If the status listed the fault before the bottleneck, marking it as an outage keeps that order.
      const fault = limit?.losesCalls ? { ...limit, isOutage: true } : secondLimit;
      const bottleneck = limit?.losesCalls ? secondLimit : limit;
      this.#history = {
        lastChange: changes.at(-1)?.message,
        fault: { stated: fault },
        bottleneck: { stated: bottleneck },
        replicas,
      };
    }
    this.#decide();
  }

  configure(cluster: Cluster): void {
    if (this.#cluster.spec.tuning.mode !== cluster.spec.tuning.mode)
      [this.#history, this.#advice] = [{}, undefined];
    this.#cluster = cluster;
    this.#step();
  }

  /** Sets the members that exist, whether or not they have reported. */
  expect(members: readonly string[]): void {
    this.#expected = members;
  }

  observe(member: string, report: Report): void {
    if ((report.pin?.atMs ?? 0) > (this.pin?.atMs ?? 0)) {
      this.pin = report.pin;
      this.#step();
      this.#changed();
    }
    if (report.windowMs < SHORTEST_WINDOW_MS) return;
    // The tuner waits for every member to show the present sizes, which one that drops `scanShare` would never do.
    const { scanShare } = this.sizes;
    const kept =
      report.isOldRelease && scanShare ? { ...report, sizes: { ...report.sizes, scanShare } } : report;
    const reports = [...(this.#members.get(member)?.reports ?? []), kept].slice(-KEPT_REPORTS);
    // A member that is loading its module or its log is busy without any load, so its reports are ignored.
    if (report.ready) this.#members.set(member, { reports, receivedAt: this.#now() });
    else this.forget(member);
    this.#step();
  }

  /** Takes the lag of each subscription that the broker has told. The next round of reports decides on it. */
  observeLags(lags: ReadonlyMap<string, Omit<LagSample, 'atMs'>>): void {
    const atMs = this.#now();
    for (const [key, lag] of lags)
      this.#lags.set(key, addSample(this.#lags.get(key) ?? [], { ...lag, atMs }));
    for (const [key, samples] of this.#lags)
      if (atMs - samples.at(-1)!.atMs > LAG_LASTS_MS) this.#lags.delete(key);
  }

  forget(member: string): void {
    this.#members.delete(member);
  }

  #step(): void {
    const before = this.status;
    const event = this.#decide();
    if (!isDeepStrictEqual(this.status, before)) this.#changed(event);
  }

  #decide(): ResourceEvent | undefined {
    const { mode } = this.#cluster.spec.tuning;
    const input = this.#gatherInput();
    const decision = tune({ ...input, isFrozen: mode !== 'Auto' });
    const sizes = mode === 'Disabled' ? startingSizes(input.bounds) : decision.sizes;
    const isResized = !isDeepStrictEqual(sizes, this.sizes);
    const reason = this.#explain(input, decision);
    const message = mode === 'Disabled' ? reason : decision.history.lastChange!;
    if (isResized)
      this.#changes = [...this.#changes, { time: new Date().toISOString(), message }].slice(-KEPT_CHANGES);
    this.sizes = sizes;
    this.#history = decision.history;
    this.status = { ...sizes, ...this.#describe(decision), reason };
    return isResized ? { type: 'Normal', reason: 'Resized', message } : undefined;
  }

  #gatherInput(): TuningInput {
    const now = this.#now();
    const members = [...new Set([...this.#expected, ...this.#members.keys()])].map((name) => {
      const { reports = [], receivedAt = -Infinity } = this.#members.get(name) ?? {};
      return { name, reports, ageMs: now - receivedAt };
    });
    const bounds = pinBounds(boundsOf(this.#cluster), this.pin?.sizes ?? {});
    return { members, bounds, sizes: this.sizes, history: this.#history, lags: this.#lags, now };
  }

  #explain(input: TuningInput, { reason }: TuningDecision): string {
    const { mode } = this.#cluster.spec.tuning;
    if (mode === 'Auto') return reason;
    if (mode === 'Disabled') return 'spec.tuning.mode is Disabled: these are the starting sizes.';
    if (this.#advice && input.now < this.#advice.until) return this.#advice.reason;
    const { changed, history } = tune({ ...input, history: {} });
    const what = changed ? history.lastChange! : undefined;
    const advice =
      what &&
      `spec.tuning.mode is Recommend. Auto would have ${what.charAt(0).toLowerCase()}${what.slice(1)}`;
    this.#advice = advice ? { reason: advice, until: input.now + ADVICE_LASTS_MS } : undefined;
    return advice ?? reason;
  }

  #describe({
    limits: [limit, secondLimit],
    replicasNeeded,
    backlog,
    history,
  }: TuningDecision): Partial<TuningStatus> {
    const pinned = Object.keys(this.pin?.sizes ?? {});
    const pastKnee = poolsPastKnee(history.searches).filter((pool) => history.searches?.[pool]?.converged);
    return {
      ...(pinned.length > 0 && { pinned }),
      ...(pastKnee.length > 0 && { pastKnee }),
      ...(limit && { limit }),
      ...(secondLimit && { secondLimit }),
      ...(replicasNeeded !== undefined && this.#cluster.kind === 'RpcCluster' && { replicasNeeded }),
      ...(backlog && { backlog }),
      ...(this.#changes.length > 0 && { changes: this.#changes }),
    };
  }
}
