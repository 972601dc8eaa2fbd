import { Call } from '../../scheduler/call.ts';
import type { CallClass, Refusal } from '../../scheduler/call.ts';
import type { Scheduler } from '../../scheduler/scheduler.ts';
import { Overload } from '../model/failure.ts';
import { ConnectionClosedError } from './client-connection.ts';
import type { ClientConnection } from './client-connection.ts';
import type { ReadKind } from './delivery-credit.ts';

/** Each connection has only a few reads scheduled, so a full queue need not refuse any and make consumers back off. */
const CLASSES: Record<ReadKind, CallClass> = {
  Read: { name: 'read', priority: 'Normal', access: 'Read', isBoundedByService: true },
  Scan: { name: 'scan', priority: 'Normal', access: 'Scan', isBoundedByService: true },
};

/** One read of the store for a call. It holds a handler from its start to its end. */
export class ScheduledRead extends Call {
  readonly #scheduler: Scheduler;
  #started: PromiseWithResolvers<void> | undefined;

  constructor(scheduler: Scheduler, kind: ReadKind, { caller, deadline }: Call) {
    super(CLASSES[kind], 0, caller, deadline);
    this.#scheduler = scheduler;
  }

  /** If `connection` is given, and closes before this has a handler, the work is not done. */
  async perform<Value>(work: () => Promise<Value>, connection: ClientConnection | undefined): Promise<Value> {
    if (connection?.isClosed) throw new ConnectionClosedError();
    this.#scheduler.submit(this);
    if (this.state !== 'Running') await this.#waitForHandler(connection);
    try {
      return await work();
    } finally {
      this.#scheduler.finish(this);
    }
  }

  run(): void {
    this.#started?.resolve();
  }

  refuse({ message }: Refusal): void {
    this.#fail(new Overload(message));
  }

  expire(): void {
    this.#fail(new Overload('the call passed its deadline while it waited to read'));
  }

  async #waitForHandler(connection: ClientConnection | undefined): Promise<void> {
    const forget = connection?.onClose(() => {
      if (this.#scheduler.cancel(this)) this.#fail(new ConnectionClosedError());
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
