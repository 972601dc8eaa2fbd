import pLimit from 'p-limit';
import type { Logger } from 'pino';
import { HISTORY_STEP_MS } from '../../runtime/control/history.ts';
import { HistoryStore } from '../../runtime/control/history-store.ts';
import { Backlog } from '../../runtime/control/messages.ts';
import { REPORT_INTERVAL_MS } from '../../runtime/control/report.ts';
import type { TuningMode } from '../api/common.ts';
import type { Condition, TuningStatus } from '../api/status.ts';
import { messageOf } from '../platform/errors.ts';
import { encodePoint } from './history-codec.ts';
import { type Keeper, refill } from './history-copies.ts';
import { OpenStep } from './history-step.ts';
import type { MemberLink } from './member-link.ts';

const SHORTEST_STEP_MS = 1.5 * REPORT_INTERVAL_MS;
const MAX_REFILL_TRIES = 3;
/** A new leader meets all of its clusters at once, so they take turns. */
const inTurn = pLimit(8);

export interface RecorderPort {
  links(): readonly MemberLink[];
  tuning(): { readonly status: TuningStatus; readonly mode: TuningMode };
  /** The operator's own copy may take this much. It is what outlasts the loss of every member at once. */
  maxBytes(): number;
}

/** Makes a point of a cluster's history at each step, and sees that every member has all of them. */
export class HistoryRecorder {
  readonly step: OpenStep;
  readonly #port: RecorderPort;
  readonly #logger: Logger;
  readonly #own: Keeper;
  readonly #timer: NodeJS.Timeout;
  #refillTries = 0;
  #isRefilling = false;
  #isStopped = false;

  constructor(port: RecorderPort, logger: Logger, conditions: readonly Condition[] | undefined) {
    this.#port = port;
    this.#logger = logger;
    const store = new HistoryStore(() => port.maxBytes());
    this.#own = { command: (command) => Promise.resolve(store.perform(command)) };
    this.step = new OpenStep(Date.now(), conditions);
    const message = 'an operator began to watch the cluster';
    this.step.addEvent({ type: 'Normal', reason: 'OperatorStarted', message }, Date.now());
    this.#timer = setInterval(() => {
      this.#record();
      this.#askBacklogs();
      void this.#refill();
    }, HISTORY_STEP_MS).unref();
  }

  /** A member that has just been reached may lack points, or be the only one that has some. */
  noteLink(): void {
    this.#refillTries = MAX_REFILL_TRIES;
    void this.#refill();
  }

  /** Sends the unfinished step, without waiting for the members. */
  stop(): void {
    if (this.#isStopped) return;
    this.#isStopped = true;
    clearInterval(this.#timer);
    // A step too short for every member to report would look like an outage.
    if (Date.now() - this.step.fromMs > SHORTEST_STEP_MS) this.#record();
  }

  #members(): MemberLink[] {
    return this.#port.links().filter(({ keepsHistory }) => keepsHistory);
  }

  #record(): void {
    const nowMs = Date.now();
    const { status, mode } = this.#port.tuning();
    try {
      const entries = [encodePoint(this.step.close(nowMs, status, mode))];
      for (const keeper of [this.#own, ...this.#members()])
        // A member that misses a point has lost its link, and is refilled on the next one.
        keeper.command({ name: 'keepHistory', entries, nowMs }).catch(() => undefined);
    } catch (error) {
      this.#logger.warn({ error: messageOf(error) }, 'a point of the history was lost');
    }
  }

  /** No report has the backlogs. The answers go into the step that has just begun. */
  #askBacklogs(): void {
    for (const link of this.#members().filter(({ replica }) => replica?.role === 'Master'))
      link
        .command({ name: 'backlogs' })
        .then((answer) => this.step.setBacklogs(link.target.memberName, Backlog.array().parse(answer)))
        // A master that has just stepped down has none to give.
        .catch(() => undefined);
  }

  async #refill(): Promise<void> {
    if (this.#isRefilling || this.#refillTries === 0) return;
    this.#isRefilling = true;
    let triesLeft = 0;
    const isWhole = await inTurn(() => {
      [triesLeft, this.#refillTries] = [this.#refillTries - 1, 0];
      return this.#isStopped || refill([this.#own, ...this.#members()], Date.now);
    });
    this.#isRefilling = false;
    // A link that opened meanwhile is served at once, and a failure waits for the next step.
    if (this.#refillTries > 0) void this.#refill();
    else if (!isWhole) this.#refillTries = triesLeft;
  }
}
