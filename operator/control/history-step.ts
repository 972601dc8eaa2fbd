import { HISTORY_STEP_MS } from '../../runtime/control/history.ts';
import { getOrInsert } from '../../runtime/control/maps.ts';
import {
  type Backlog,
  type Happenings,
  MAX_HAPPENINGS,
  type SlowCall,
} from '../../runtime/control/messages.ts';
import type { Report } from '../../runtime/control/report.ts';
import type { TuningMode } from '../api/common.ts';
import type { Condition, TuningStatus } from '../api/status.ts';
import type { ResourceEvent } from '../platform/platform.ts';
import { MAX_POINT_EVENTS } from './history-codec.ts';
import { describeConditions, describePresence, type Presence } from './history-events.ts';
import { type HistoryEvent, type HistoryPoint, makePoint } from './history-point.ts';
import { troublesOf } from './troubles.ts';

/** An operator that was held up for longer than this leaves a gap. */
const LONGEST_STEP_MS = 3 * HISTORY_STEP_MS;
const MAX_REPORTS = 32;

export interface MemberState {
  readonly name: string;
  /** This is absent while the operator has no link to the member. */
  readonly startedAt?: string;
  readonly terminating: boolean;
}

interface Heard {
  reports: Report[];
  slowCalls: SlowCall[];
  backlogs: readonly Backlog[];
}

/** Gathers what the operator sees of a cluster until it is made into a point. It does no I/O and reads no clock. */
export class OpenStep {
  readonly #watchedSinceMs: number;
  #fromMs: number;
  #heard = new Map<string, Heard>();
  #events: HistoryEvent[] = [];
  #omittedEvents = 0;
  #presences = new Map<string, Presence>();
  #conditions: readonly Condition[];

  constructor(nowMs: number, conditions: readonly Condition[] = []) {
    this.#watchedSinceMs = this.#fromMs = nowMs;
    this.#conditions = conditions;
  }

  get fromMs(): number {
    return this.#fromMs;
  }

  addReport(member: string, report: Report, happenings: Happenings | undefined, nowMs: number): void {
    const heard = this.#heardFrom(member);
    // A report with no window repeats the load of the one before.
    if (report.windowMs > 0) heard.reports = [...heard.reports, report].slice(-MAX_REPORTS);
    heard.slowCalls = [...heard.slowCalls, ...(happenings?.slowCalls ?? [])].slice(-MAX_HAPPENINGS);
    for (const { reason, message } of happenings?.events ?? [])
      this.addEvent({ type: 'Normal', reason, message: `${member}: ${message}` }, nowMs);
  }

  setBacklogs(member: string, backlogs: readonly Backlog[]): void {
    this.#heardFrom(member).backlogs = backlogs;
  }

  addEvent(event: ResourceEvent, atMs: number): void {
    if (this.#events.length < MAX_POINT_EVENTS) this.#events.push({ atMs, ...event });
    else this.#omittedEvents++;
  }

  setMembers(members: readonly MemberState[], nowMs: number): void {
    const before = this.#presences;
    this.#presences = new Map(
      members.map(({ name, startedAt, terminating }) => [
        name,
        {
          isLinked: startedAt !== undefined,
          startedAt: startedAt ?? before.get(name)?.startedAt,
          // A pod can go from the platform's list before its process has ended.
          isTerminating:
            terminating ||
            (before.get(name)?.isTerminating === true && before.get(name)?.startedAt === startedAt),
        },
      ]),
    );
    for (const name of new Set([...before.keys(), ...this.#presences.keys()])) {
      const event = describePresence(name, before.get(name), this.#presences.get(name), this.#watchedSinceMs);
      if (event) this.addEvent(event, nowMs);
    }
  }

  setConditions(conditions: readonly Condition[], nowMs: number): void {
    for (const event of describeConditions(this.#conditions, conditions)) this.addEvent(event, nowMs);
    this.#conditions = conditions;
  }

  /** Ends the step and begins the next. */
  close(toMs: number, tuning: TuningStatus, tuningMode: TuningMode): HistoryPoint {
    const lengthMs = toMs - this.#fromMs;
    const fromMs = lengthMs >= 0 && lengthMs <= LONGEST_STEP_MS ? this.#fromMs : toMs - HISTORY_STEP_MS;
    const [heard, events, omittedEvents] = [this.#heard, this.#events, this.#omittedEvents];
    [this.#fromMs, this.#heard, this.#events, this.#omittedEvents] = [toMs, new Map(), [], 0];
    const evidence = [...heard]
      .filter(([, { reports }]) => reports.length > 0)
      .map(([member, ofMember]) => ({ member, ...ofMember, silentMs: 0 }));
    const silent = [...this.#presences].flatMap(([name, { isLinked }]) => {
      if (!isLinked) return `${name}: the operator cannot reach it`;
      return evidence.some(({ member }) => member === name) ? [] : `${name}: it sent no report`;
    });
    const troubles = [...troublesOf(this.#conditions), ...silent];
    return makePoint({ fromMs, toMs, evidence, troubles, tuning, tuningMode, events, omittedEvents });
  }

  #heardFrom(member: string): Heard {
    return getOrInsert(this.#heard, member, () => ({ reports: [], slowCalls: [], backlogs: [] }));
  }
}
