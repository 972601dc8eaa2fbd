import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import type { ShardRecord } from '../../runtime/control/shard.ts';
import { WorkQueue } from '../platform/work-queue.ts';
import { messageOf } from '../platform/errors.ts';
import type { ResourceEvent, StoredShard } from '../platform/platform.ts';
import { chooseRoute, type Decision, decideShard, type Observation, type ShardPolicy } from './decide.ts';

const RETRY = { firstMs: 20, maxMs: 1000 };
/** A standby leaves each step to the leader for this long, until it has had to take one. */
const DEFERENCE_MS = 300;

/** Everything outside that one shard's driver touches. */
export interface ShardPort {
  isStandby?(): boolean;
  policy(): ShardPolicy;
  observe(): Observation[];
  read(): Promise<StoredShard | undefined>;
  write(record: ShardRecord, replaces: string | undefined): Promise<StoredShard>;
  route(member: string): Promise<void>;
  /** Gives a stored record to the members. */
  publish(record: ShardRecord): void;
  recordEvent(event: ResourceEvent): void;
  /** The driver's `state` is different. */
  changed(): void;
}

export interface ShardState {
  readonly record?: ShardRecord;
  /** Whether the recorded master is reachable and acknowledges writes. */
  readonly writable: boolean;
  /** The one member that the shard's address leads to. */
  readonly routedTo?: string;
  readonly waiting?: Extract<Decision, { kind: 'wait' }>;
  /** Why the record or the route cannot be written. */
  readonly failure?: string;
}

type Task = 'decide' | 'route';

/** Carries out `decideShard` for one shard. Routing is a task of its own, so it never holds up an election. */
export class ShardDriver {
  state: ShardState = { writable: false };

  readonly #port: ShardPort;
  readonly #tasks: WorkQueue<Task>;
  /** A task that failed is left to its backoff: statuses come several times a second. */
  readonly #failures = new Map<Task, string>();
  #stored: StoredShard | undefined;
  #mustRead = true;
  #routedTo: string | undefined;
  #waiting: ShardState['waiting'];
  #writtenRevision: string | undefined;
  #deferring: { revision: string | undefined; untilMs: number } | undefined;

  constructor(port: ShardPort, logger: Logger) {
    this.#port = port;
    this.#tasks = new WorkQueue<Task>({
      identify: (task) => task,
      work: async (task) => {
        const againInMs = task === 'decide' ? await this.#decide() : await this.#route();
        this.#failures.delete(task);
        this.#updateState();
        return againInMs;
      },
      onError: (task, error) => {
        logger.warn({ task, error: messageOf(error) }, 'a failover step failed and will be tried again');
        if (task === 'decide') this.#mustRead = true;
        this.#failures.set(task, messageOf(error));
        this.#updateState();
      },
      concurrency: 2,
      backoff: RETRY,
    });
    this.#tasks.start();
  }

  /** Call it whenever an observation may have changed. */
  evaluate(): void {
    this.#schedule('decide');
  }

  /** The store has this revision, or had it a moment ago. */
  noticeRevision(revision: string | undefined): void {
    if (revision === this.#stored?.revision) return;
    this.#mustRead = true;
    this.evaluate();
  }

  stop(): Promise<void> {
    return this.#tasks.stop();
  }

  #schedule(task: Task): void {
    if (!this.#failures.has(task)) this.#tasks.add(task);
  }

  async #decide(): Promise<number | undefined> {
    if (this.#mustRead) {
      this.#mustRead = false;
      this.#stored = await this.#port.read();
    }
    if (this.#stored) this.#port.publish(this.#stored.record);
    const decision = decideShard(this.#stored?.record, this.#port.observe(), this.#port.policy());
    this.#waiting = decision.kind === 'wait' ? decision : undefined;
    const deferMs = this.#defer(decision);
    if (deferMs > 0) return deferMs;
    if (decision.kind === 'write') {
      this.#stored = await this.#port.write(decision.record, this.#stored?.revision);
      this.#writtenRevision = this.#stored.revision;
      this.#port.publish(this.#stored.record);
      const { reason, message } = decision;
      if (reason !== 'RecordRenewed')
        this.#port.recordEvent({
          type: reason === 'ElectionStarted' || reason === 'PromotedWithDataLoss' ? 'Warning' : 'Normal',
          reason,
          message,
        });
      this.#tasks.add('decide');
    }
    this.#schedule('route');
    return undefined;
  }

  #defer({ kind }: Decision): number {
    const revision = this.#stored?.revision;
    if (kind !== 'write' || this.#isInCharge()) {
      this.#deferring = undefined;
      return 0;
    }
    if (!this.#deferring || this.#deferring.revision !== revision)
      this.#deferring = { revision, untilMs: performance.now() + DEFERENCE_MS };
    return this.#deferring.untilMs - performance.now();
  }

  #isInCharge(): boolean {
    return (
      !this.#port.isStandby?.() ||
      (this.#stored !== undefined && this.#stored.revision === this.#writtenRevision)
    );
  }

  async #route(): Promise<undefined> {
    const replicas = this.#port.observe();
    // Two operators would pick different stand-ins, but never different masters.
    if (
      !this.#isInCharge() &&
      !replicas.some(({ name, writable }) => writable && name === this.#stored?.record.master?.name)
    )
      return;
    const members = chooseRoute(this.#stored?.record, replicas);
    // A selector names one pod or all, and all would include the lost master. So one survivor stands in.
    const staying = members.filter((name) => !replicas.some((it) => it.name === name && it.leaving));
    const member = staying.find((name) => name === this.#routedTo) ?? staying[0] ?? members[0];
    if (member === undefined) return;
    await this.#port.route(member);
    this.#routedTo = member;
  }

  #updateState(): void {
    const record = this.#stored?.record;
    const master = this.#port
      .observe()
      .find(({ incarnation }) => incarnation === record?.master?.incarnation);
    const state: ShardState = {
      record,
      writable: master?.writable === true && master.epoch === record?.epoch,
      routedTo: this.#routedTo,
      waiting: this.#waiting,
      failure: this.#failures.get('decide') ?? this.#failures.get('route'),
    };
    if (isDeepStrictEqual(state, this.state)) return;
    this.state = state;
    this.#port.changed();
  }
}
