import { Call } from '../../scheduler/call.ts';
import type { CallClass, Refusal } from '../../scheduler/call.ts';
import type { Scheduler } from '../../scheduler/scheduler.ts';
import type { Clock, Timeout } from '../model/clock.ts';
import { ConnectionClosedError } from './client-connection.ts';
import type { ClientConnection } from './client-connection.ts';
import { BusyError } from './delivery-credit.ts';
import type { ReadKind } from './delivery-credit.ts';

const CLASSES: Record<ReadKind, CallClass> = {
  Read: { name: 'read', priority: 'Normal', access: 'Read' },
  Scan: { name: 'scan', priority: 'Normal', access: 'Scan' },
};
/** A read that the scheduler refuses is offered again for this long, since consumers back off for seconds on an error. */
const MAX_REFUSED_MS = 10_000;
const MAX_PAUSE_MS = 250;

export interface ReadHost {
  readonly scheduler: Scheduler;
  readonly clock: Clock;
}

/** One read of the store for a call. It holds a handler from its start to its end. */
export class ScheduledRead extends Call {
  readonly #host: ReadHost;
  #started: PromiseWithResolvers<void> | undefined;
  #pause: Timeout | undefined;
  #firstRefusedAtMs: number | undefined;

  constructor(host: ReadHost, kind: ReadKind, { caller, deadline }: Call) {
    super(CLASSES[kind], 0, caller, deadline);
    this.#host = host;
  }

  /** If `connection` closes while this waits for a handler, the work is not done. */
  async perform<Value>(work: () => Promise<Value>, connection?: ClientConnection): Promise<Value> {
    const { scheduler } = this.#host;
    scheduler.submit(this);
    if (this.state !== 'Running') await this.#waitForHandler(connection);
    try {
      return await work();
    } finally {
      scheduler.finish(this);
    }
  }

  run(): void {
    this.#started?.resolve();
  }

  refuse({ message }: Refusal, retryAfterMs: number): void {
    const { clock, scheduler } = this.#host;
    const nowMs = clock.monotonicMs();
    if (nowMs - (this.#firstRefusedAtMs ??= nowMs) >= MAX_REFUSED_MS) this.#fail(new BusyError(message));
    else this.#pause = clock.after(Math.min(retryAfterMs, MAX_PAUSE_MS), () => scheduler.submit(this));
  }

  expire(): void {
    this.#fail(new BusyError('the call passed its deadline while it waited for a handler'));
  }

  async #waitForHandler(connection: ClientConnection | undefined): Promise<void> {
    const forget = connection?.onClose(() => {
      this.#pause?.cancel();
      this.#host.scheduler.cancel(this);
      this.#fail(new ConnectionClosedError());
    });
    try {
      await (this.#started ??= Promise.withResolvers()).promise;
    } finally {
      forget?.();
    }
  }

  #fail(error: Error): void {
    (this.#started ??= Promise.withResolvers()).reject(error);
  }
}
