import { type Happenings, MAX_HAPPENINGS, type SlowCall } from '../control/messages.ts';
import type { Problem } from '../control/report.ts';

/** Gathers what the next report takes along for the cluster's history. */
export class PendingHappenings {
  #slowCalls: SlowCall[] = [];
  #events: Problem[] = [];

  addSlowCalls(calls: readonly SlowCall[]): void {
    this.#slowCalls = [...this.#slowCalls, ...calls].slice(-MAX_HAPPENINGS);
  }

  addEvent(event: Problem): void {
    this.#events = [...this.#events, event].slice(-MAX_HAPPENINGS);
  }

  take(): Happenings | undefined {
    if (this.#slowCalls.length + this.#events.length === 0) return undefined;
    return { slowCalls: this.#slowCalls.splice(0), events: this.#events.splice(0) };
  }
}
