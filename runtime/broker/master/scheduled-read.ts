import { Call } from '../../scheduler/call.ts';
import type { CallClass, Refusal } from '../../scheduler/call.ts';
import type { Scheduler } from '../../scheduler/scheduler.ts';
import type { Clock } from '../model/clock.ts';
import { deliveredBytes, result } from '../model/messages.ts';
import { ConnectionClosedError } from './client-connection.ts';
import type { ClientConnection } from './client-connection.ts';
import { BusyError } from './delivery-credit.ts';
import type { ReadKind } from './delivery-credit.ts';

/** Each connection has only a few reads scheduled, so a queue need not refuse any, which would make consumers back off. */
const CLASSES: Record<ReadKind, CallClass> = {
  Read: { name: 'read', priority: 'Normal', access: 'Read', isBoundedByService: true },
  Scan: { name: 'scan', priority: 'Normal', access: 'Scan', isBoundedByService: true },
};

export interface ReadHost {
  readonly scheduler: Scheduler;
  readonly clock: Clock;
}

/** One read of the store for a call. It holds a handler from its start to its end. */
export class ScheduledRead extends Call {
  readonly #host: ReadHost;
  #started: PromiseWithResolvers<void> | undefined;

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
      const value = await work();
      this.readBytes ||= deliveredBytes(result(value));
      return value;
    } finally {
      scheduler.finish(this);
    }
  }

  run(): void {
    this.#started?.resolve();
  }

  refuse({ message }: Refusal): void {
    this.#fail(new BusyError(message));
  }

  expire(): void {
    this.#fail(new BusyError('the call passed its deadline while it waited for a handler'));
  }

  async #waitForHandler(connection: ClientConnection | undefined): Promise<void> {
    const forget = connection?.onClose(() => {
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
