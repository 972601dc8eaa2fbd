import type { Access } from '../features/access.ts';
import type { Delivery, LocatedPull } from '../model/client-calls.ts';
import type { CallType, Params, Result } from '../model/messages.ts';
import type { ClientConnection } from './client-connection.ts';
import type { ReadKind } from './delivery-credit.ts';

/** Takes credit for a message of this size before it is read, and tells whether there was any. */
export type Admit = (bytes: number) => boolean;

/** What the code that serves a call knows of it, and may ask for on its behalf. */
export interface CallContext {
  readonly access: Access;
  readonly connection: ClientConnection;
  /** This is set if another member has forwarded the call. */
  readonly peer?: object;
  /** Runs `work` under a handler, waiting for one if need be. The work must not wait for replicas, or ask for another handler. */
  read<Value>(kind: ReadKind, work: () => Promise<Value>): Promise<Value>;
  /**
   * The same for messages that go into the answer, which first waits for the connection's credit. `work` passes
   * `admit` to the reader, and is run again if not even one message was admitted.
   */
  deliver<Value extends Delivery | LocatedPull>(
    kind: ReadKind,
    work: (admit: Admit) => Promise<Value>,
  ): Promise<Value>;
  /** Runs work that copies a message, once the user may read. The work gives the bytes that count against its quota. */
  metered(work: () => Promise<number>): Promise<void>;
  /** Gives back the credit for messages that were read, and will not be in the answer. */
  releaseCredit(): void;
}

/** The code that serves each type of call. It returns the result, or throws a Refusal. */
export type Handlers<Type extends CallType> = {
  readonly [T in Type]: (params: Params<T>, call: CallContext) => Result<T> | Promise<Result<T>>;
};
