import type { SubscriptionLoad } from '../../control/report.ts';

type Intake = Pick<SubscriptionLoad, 'handled' | 'failed' | 'fedMs'>;

/** Measures what a subscriber gets done, and whether the pod or the broker sets its pace. */
export class IntakeMeter {
  #intake: Intake = { handled: 0, failed: 0, fedMs: 0 };

  count(outcome: 'handled' | 'failed'): void {
    this.#intake[outcome]++;
  }

  fedSince(sinceMs: number): void {
    this.#intake.fedMs += performance.now() - sinceMs;
  }

  take(): Intake {
    const intake = this.#intake;
    this.#intake = { handled: 0, failed: 0, fedMs: 0 };
    return intake;
  }
}
