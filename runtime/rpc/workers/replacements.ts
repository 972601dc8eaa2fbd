import {
  KEPT_REPLACEMENTS,
  MAX_REPLACEMENT_MESSAGE_LENGTH,
  MAX_SUSPECTS,
  type Replacement,
} from '../../control/replacement.ts';
import { toProblem } from '../../control/report.ts';

export type WorkerFault = Omit<Replacement, 'time' | 'agoMs'>;

/** Keeps the latest workers that a pod lost, and the reason for each loss since the last sample. */
export class Replacements {
  #latest: { at: number; record: Omit<Replacement, 'agoMs'> }[] = [];
  #reasons: Replacement['reason'][] = [];

  add({ worker, reason, methods, message }: WorkerFault): void {
    const record = {
      time: new Date().toISOString(),
      worker,
      reason,
      methods: methods.slice(0, MAX_SUSPECTS),
      message: toProblem(reason, message).message.slice(0, MAX_REPLACEMENT_MESSAGE_LENGTH).toWellFormed(),
    };
    this.#latest = [...this.#latest, { at: performance.now(), record }].slice(-KEPT_REPLACEMENTS);
    this.#reasons.push(reason);
  }

  /** Returns the latest lost workers, the oldest first. */
  list(now: number): Replacement[] {
    return this.#latest.map(({ at, record }) => ({ ...record, agoMs: now - at }));
  }

  /** Returns one reason for each worker that was lost since the last call. */
  takeReasons(): Replacement['reason'][] {
    return this.#reasons.splice(0);
  }
}
