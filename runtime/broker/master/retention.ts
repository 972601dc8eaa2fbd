import pLimit from 'p-limit';
import { toProblem } from '../../control/report.ts';
import type { Problem } from '../../control/report.ts';
import type { BrokerSettings } from '../../control/settings.ts';
import { GroupActivity } from '../features/group-activity.ts';
import { Keepers } from '../features/keepers.ts';
import { LossReports } from '../features/loss-reports.ts';
import {
  VOLUME_SHARES,
  causesOfRoom,
  explainVolume,
  ordersByAge,
  ordersForTenants,
  ordersForTopics,
  ordersForVolume,
} from '../features/retention-policy.ts';
import type { Order, RoomCause, SizedTopic } from '../features/retention-policy.ts';
import { Shortage } from '../features/shortage.ts';
import { isSnapshotDue } from '../features/snapshot-policy.ts';
import type { ShardClock } from '../model/clock.ts';
import { liveBytesOf } from '../model/fill-limits.ts';
import type { LogRange, Topic } from '../model/shard-state.ts';
import type { ShardStore } from '../store/shard-store.ts';
import { BackgroundTask } from './background-task.ts';
import { IndexLookups } from './index-lookups.ts';
import type { LogJournal } from './log-journal.ts';
import { measureTopic } from './measurements.ts';
import { Sweeper } from './sweeper.ts';

/** Topics are swept this many times in their retention period, which is how much longer a message can stay. */
const SWEEPS_PER_RETENTION = 16;
const MAX_SWEEP_INTERVAL_MS = 60_000;
const RUN_INTERVAL_MS = 500;
/** Above this share of the limit for sends, space is short. */
const SHORT_SHARE = 0.95;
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
  readonly #sweeper: Sweeper;
  readonly #inTurn = pLimit(1);
  readonly #losses = new LossReports();
  readonly #shortage = new Shortage();
  /** These topics have asked for a sweep, by name. */
  readonly #crowded = new Map<string, SizedTopic>();
  #isRunWanted = false;
  /** Sends of this many bytes have been waiting for room since the last run. */
  #awaitedBytes = 0;
  /** This says when the topics of each retention period were last swept. */
  #sweptAtMs = new Map<string, number>();
  #ranAtMs = -Infinity;
  #refused = { bytes: 0, untilMs: 0 };
  #keepers: { readonly offset: number; readonly value: Keepers } | undefined;
  #snapshot: { readonly range: LogRange | undefined; readonly atMs: number };

  constructor(parts: Dependencies) {
    const { journal, clock } = parts;
    this.#parts = parts;
    this.activity = new GroupActivity(journal, clock.monotonicMs());
    this.#task = new BackgroundTask(parts, 'deleting old messages', () => this.#inTurn(() => this.#work()));
    this.#measuring = new BackgroundTask(parts, 'measuring topics', () => this.#measure());
    this.#lookups = new IndexLookups(parts);
    this.#sweeper = new Sweeper({ journal, clock, index: this.#lookups, losses: this.#losses });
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

  request(awaitedBytes = 0): void {
    this.#awaitedBytes = Math.max(this.#awaitedBytes, awaitedBytes);
    this.#isRunWanted = true;
    this.#task.request();
  }

  /** Asks for room in one topic. Sends do that often, so it involves no other topic. */
  requestFor(topic: SizedTopic): void {
    this.#crowded.set(topic.name, topic);
    this.#task.request();
  }

  tick(): void {
    const nowMs = this.#parts.clock.monotonicMs();
    if (nowMs - this.#ranAtMs >= RUN_INTERVAL_MS) this.request();
    this.#warn(this.#losses.takeDue(nowMs));
  }

  end(): void {
    this.#warn(this.#losses.takeAll());
  }

  /** Runs work that cuts queues itself. A sweep that ran beside it would count the same messages. */
  withoutSweeps<Value>(work: () => Promise<Value>): Promise<Value> {
    return this.#inTurn(work);
  }

  /** Says why a topic's messages are kept. */
  explain(topic: Topic): string[] {
    return this.#findKeepers().explain(topic);
  }

  /** One task does all sweeps, since two at once could take the same messages. */
  async #work(): Promise<void> {
    const [isRunWanted, crowded] = [this.#isRunWanted, [...this.#crowded.values()]];
    this.#isRunWanted = false;
    this.#crowded.clear();
    if (isRunWanted) return this.#run();
    for (const topic of crowded) await this.#makeRoomIn(topic);
  }

  async #makeRoomIn(topic: SizedTopic): Promise<void> {
    const { journal, replica, offsets, settings } = this.#parts;
    if (!replica.writable) return;
    offsets.flush();
    const findKeepers = (): Keepers => new Keepers(journal.state, undefined, topic.name);
    for (const cause of causesOfRoom(settings()))
      await this.#sweeper.sweep(ordersForTopics(cause, journal.state, [topic]), findKeepers);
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
    const goalBytes = Math.min(limitBytes, limits.send - this.#awaitedBytes);
    const isShort = usedBytes > SHORT_SHARE * goalBytes;
    this.#awaitedBytes = 0;
    this.#shortage.note({ isShort, usedBytes, logEnd: state.appliedOffset }, this.#ranAtMs);
    for (const cause of causesOfRoom(settings())) {
      await this.#sweep(ordersForTopics(cause, state, settings().topics));
      await this.#sweep(ordersForTenants(cause, journal.tenantUsage));
      await this.#makeRoomInVolume(cause, goalBytes, isShort);
    }
    const isFilling = liveBytesOf(state) > VOLUME_SHARES.consumed * limitBytes || isShort;
    this.holder = isFilling ? explainVolume(state, this.#findKeepers(), limitBytes) : undefined;
    this.#snapshotIfDue(isShort);
  }

  async #makeRoomInVolume(cause: RoomCause, limitBytes: number, isShort: boolean): Promise<void> {
    const { state } = this.#parts.journal;
    const isStuck = cause === 'Consumed' ? isShort : this.#shortage.isStuck(this.#ranAtMs);
    const liveBytes = liveBytesOf(state);
    await this.#sweep(ordersForVolume(cause, state, limitBytes, isStuck, this.#parts.journal.tenantUsage));
    if (isStuck && cause === 'DropOldest') this.#shortage.noteDropped(liveBytes - liveBytesOf(state));
  }

  async #measure(): Promise<void> {
    const { journal } = this.#parts;
    for (const topic of journal.state.topics.values())
      if (topic.isUnmeasured) await measureTopic(journal, this.#lookups, topic);
  }

  async #sweepByAge(): Promise<void> {
    const { journal, settings } = this.#parts;
    const orders = ordersByAge(journal.state, settings());
    const keyOf = ({ cause, ageMs }: Order): string => `${cause} ${ageMs}`;
    const lastMsOf = (order: Order): number => this.#sweptAtMs.get(keyOf(order)) ?? -Infinity;
    const isDue = (order: (typeof orders)[number]): boolean =>
      this.#ranAtMs - lastMsOf(order) >= Math.min(MAX_SWEEP_INTERVAL_MS, order.ageMs / SWEEPS_PER_RETENTION);
    const finished = await this.#sweep(orders.filter(isDue));
    this.#sweptAtMs = new Map(
      orders.map((it) => [keyOf(it), finished.has(it) ? this.#ranAtMs : lastMsOf(it)]),
    );
  }

  #sweep(orders: readonly Order[]): Promise<Set<Order>> {
    return this.#sweeper.sweep(orders, () => this.#findKeepers());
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
