import { toProblem } from '../../control/report.ts';
import type { Problem } from '../../control/report.ts';
import type { BrokerSettings } from '../../control/settings.ts';
import { logClockStep } from '../features/clock-steps.ts';
import { GroupActivity } from '../features/group-activity.ts';
import { Keepers } from '../features/keepers.ts';
import { LossReports } from '../features/loss-reports.ts';
import { ageingSinceMs, needsBreak } from '../features/message-age.ts';
import {
  VOLUME_SHARES,
  candidatesOf,
  causesOfRoom,
  explainVolume,
  logCuts,
  ordersByAge,
  ordersForTopics,
  ordersForVolume,
} from '../features/retention-policy.ts';
import type { Order } from '../features/retention-policy.ts';
import { isSnapshotDue } from '../features/snapshot-policy.ts';
import { Sweep } from '../features/sweep.ts';
import type { Heads } from '../features/sweep.ts';
import type { ShardClock } from '../model/clock.ts';
import { liveBytesOf } from '../model/fill-limits.ts';
import type { LogRange, Topic } from '../model/shard-state.ts';
import type { ShardStore } from '../store/shard-store.ts';
import { BackgroundTask } from './background-task.ts';
import { IndexLookups } from './index-lookups.ts';
import type { LogJournal } from './log-journal.ts';
import { measureTopic } from './measurements.ts';

/** Topics are swept this many times in their retention period, which is how much longer a message can stay. */
const SWEEPS_PER_RETENTION = 16;
const MAX_SWEEP_INTERVAL_MS = 60_000;
const RUN_INTERVAL_MS = 500;
/** A sweep logs what it has found after this many lookups, and the next one goes on from there. */
const LOOKUPS_PER_SWEEP = 32_768;
/** Above this share of the limit for sends, space is short. */
const SHORT_SHARE = 0.95;
/** If space is short for this long, the files hold more than the topics' usage says, so more messages have to go. */
const STUCK_MS = { Consumed: 0, DropOldest: 5000 };
const REFUSAL_MEMORY_MS = 60_000;

interface Dependencies {
  readonly journal: LogJournal;
  readonly store: ShardStore;
  readonly replica: { readonly writable: boolean };
  readonly clock: ShardClock;
  readonly offsets: { flush(): void };
  readonly settings: () => BrokerSettings;
  readonly warn: (problem: Problem) => void;
}

/** Ends the lives of messages, by their age or to make room. Each member's store then frees their bytes. */
export class Retention {
  readonly activity: GroupActivity;
  /** While the disk is filling, this says what keeps its space from being freed. */
  holder: string | undefined;
  readonly #parts: Dependencies;
  readonly #task: BackgroundTask;
  readonly #measuring: BackgroundTask;
  readonly #lookups: IndexLookups;
  readonly #heads: Heads = new WeakMap();
  readonly #losses = new LossReports();
  /** This says when the topics of each retention period were last swept. */
  #sweptAtMs = new Map<string, number>();
  #ranAtMs = -Infinity;
  #shortSinceMs = Infinity;
  #refused = { bytes: 0, untilMs: 0 };
  #keepers: { readonly offset: number; readonly value: Keepers } | undefined;
  #snapshot: { readonly range: LogRange | undefined; readonly atMs: number };

  constructor(parts: Dependencies) {
    const { journal, clock } = parts;
    this.#parts = parts;
    this.activity = new GroupActivity(journal, clock.monotonicMs());
    this.#task = new BackgroundTask(parts, 'deleting old messages', () => this.#run());
    this.#measuring = new BackgroundTask(parts, 'measuring topics', () => this.#measure());
    this.#lookups = new IndexLookups(parts);
    this.#snapshot = { range: journal.state.snapshot, atMs: clock.monotonicMs() };
  }

  /** This is the size of the largest send that the volume has lately refused. Sweeps make room for one like it. */
  get refusedBytes(): number {
    return this.#parts.clock.monotonicMs() < this.#refused.untilMs ? this.#refused.bytes : 0;
  }

  noteRefused(bytes: number): void {
    // Smaller refusals must not keep a large one in mind for ever.
    if (bytes >= this.refusedBytes)
      this.#refused = { bytes, untilMs: this.#parts.clock.monotonicMs() + REFUSAL_MEMORY_MS };
  }

  request(): void {
    this.#task.request();
  }

  tick(): void {
    const nowMs = this.#parts.clock.monotonicMs();
    if (nowMs - this.#ranAtMs >= RUN_INTERVAL_MS) this.#task.request();
    this.#warn(this.#losses.takeDue(nowMs));
  }

  end(): void {
    this.#warn(this.#losses.takeAll());
  }

  /** Says why a topic's messages are kept. */
  explain(topic: Topic): string[] {
    return this.#findKeepers().explain(topic);
  }

  async #run(): Promise<void> {
    const { journal, replica, clock, offsets, settings } = this.#parts;
    const { state } = journal;
    this.#ranAtMs = clock.monotonicMs();
    this.#keepers = undefined;
    if (!replica.writable) return;
    offsets.flush();
    this.activity.log(settings(), clock.wallMs());
    if (state.topics.values().some(({ isUnmeasured }) => isUnmeasured)) this.#measuring.request();
    await this.#sweepByAge();
    const { refusedBytes } = this;
    const { usedBytes, limits } = journal.room(refusedBytes);
    const limitBytes = limits.send - refusedBytes;
    const isShort = usedBytes > SHORT_SHARE * limitBytes;
    this.#shortSinceMs = isShort ? Math.min(this.#shortSinceMs, this.#ranAtMs) : Infinity;
    for (const cause of causesOfRoom(settings())) {
      for (const order of ordersForTopics(cause, state, settings())) await this.#sweep(order);
      const isStuck = this.#ranAtMs - this.#shortSinceMs >= STUCK_MS[cause];
      for (const order of ordersForVolume(cause, state, limitBytes, isStuck)) await this.#sweep(order);
      if (isStuck && cause === 'DropOldest') this.#shortSinceMs = Infinity;
    }
    const isFilling = liveBytesOf(state) > VOLUME_SHARES.consumed * limitBytes || isShort;
    this.holder = isFilling ? explainVolume(state, this.#findKeepers(), limitBytes) : undefined;
    this.#snapshotIfDue(isShort);
  }

  async #measure(): Promise<void> {
    const { journal } = this.#parts;
    for (const topic of journal.state.topics.values())
      if (topic.isUnmeasured) await measureTopic(journal, this.#lookups, topic);
  }

  async #sweepByAge(): Promise<void> {
    const { journal, settings } = this.#parts;
    const sweptAtMs = new Map<string, number>();
    for (const order of ordersByAge(journal.state, settings())) {
      const key = `${order.cause} ${order.ageMs}`;
      const lastMs = this.#sweptAtMs.get(key) ?? -Infinity;
      const isDue =
        this.#ranAtMs - lastMs >= Math.min(MAX_SWEEP_INTERVAL_MS, order.ageMs / SWEEPS_PER_RETENTION);
      sweptAtMs.set(key, isDue && (await this.#sweep(order)) ? this.#ranAtMs : lastMs);
    }
    this.#sweptAtMs = sweptAtMs;
  }

  /** Tells whether the sweep got to its end. */
  async #sweep(order: Order): Promise<boolean> {
    const { journal, clock } = this.#parts;
    const { cause, ageMs, bytes = Infinity } = order;
    const { timeBreaks = [] } = journal.state;
    let hasFutureTime = false;
    const mayGo = (storedAtMs: number): boolean => {
      if (ageMs === undefined) return true;
      const nowMs = clock.wallMs();
      hasFutureTime ||= needsBreak(timeBreaks, storedAtMs, nowMs);
      return clock.provenAgeMs(ageingSinceMs(timeBreaks, storedAtMs, nowMs)) >= ageMs;
    };
    const sweep = new Sweep(candidatesOf(order, this.#findKeepers()), this.#heads, { bytes, mayGo });
    let lookups = 0;
    for (let lookup; lookups < LOOKUPS_PER_SWEEP && (lookup = sweep.next()); lookups++)
      sweep.take(await this.#lookups.find(lookup));
    // Ages that were worked out across a step of the clock are wrong.
    if ((journal.state.timeBreaks ?? timeBreaks) !== timeBreaks) return false;
    const { cuts } = sweep;
    if (cuts.length > 0)
      for (const loss of logCuts(journal, cause, cuts, this.#findKeepers())) this.#losses.add(loss);
    if (hasFutureTime) logClockStep(journal, 0, clock.wallMs());
    return lookups < LOOKUPS_PER_SWEEP;
  }

  #findKeepers(): Keepers {
    const { journal, settings, clock } = this.#parts;
    const { state } = journal;
    if (this.#keepers?.offset !== state.appliedOffset) {
      const protectedGroups = this.activity.findProtected(settings(), clock.monotonicMs(), (sinceMs) =>
        clock.provenAgeMs(sinceMs),
      );
      const declared = settings().groups.map(({ name }) => name);
      this.#keepers = {
        offset: state.appliedOffset,
        value: new Keepers(state, { declared, protectedGroups }),
      };
    }
    return this.#keepers.value;
  }

  #snapshotIfDue(isShort: boolean): void {
    const { journal, store, clock } = this.#parts;
    const { state, segmentBytes, budget } = journal;
    const nowMs = clock.monotonicMs();
    if (this.#snapshot.range !== state.snapshot) this.#snapshot = { range: state.snapshot, atMs: nowMs };
    const sinceSnapshotMs = nowMs - this.#snapshot.atMs;
    const sizes = { freeBytes: store.freeBytes, segmentBytes, stateBytes: budget.usedBytes };
    if (isSnapshotDue(state, { ...sizes, isShort, sinceSnapshotMs })) journal.snapshot();
  }

  #warn(losses: string | undefined): void {
    if (losses) this.#parts.warn(toProblem('UnreadMessagesDeleted', losses));
  }
}
