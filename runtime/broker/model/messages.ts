import type { Address } from '../../control/settings.ts';
import type { AdminCalls, QueueOffset } from './admin-calls.ts';
import type { ClientCalls, Delivery, NameCalls, Relayed } from './client-calls.ts';
import type { Failure } from './failure.ts';

type Calls = ClientCalls & AdminCalls & NameCalls;
export type CallType = keyof Calls;
export type Params<Type extends CallType> = Calls[Type][0];
export type Result<Type extends CallType> = Calls[Type][1];
export type Operation<Type extends CallType = CallType> = {
  [T in Type]: { readonly type: T } & Params<T>;
}[Type];

export type Answer = Failure | { readonly type: 'result'; readonly value: unknown };

/** Users apart from those of the settings. No Secret can have these names. */
export const UNSIGNED_USER = '(unsigned)';
export const TRUSTED_USER = '(trusted)';

/** The connection of calls that have none: nothing can be pushed to it. */
export const STATELESS = 0;

export interface CallRequest {
  readonly type: 'call';
  /** The front end's numbers for the connection and, within it, for the call. */
  readonly connection: number;
  readonly ticket: number;
  readonly bytes: number;
  /** Whose signature it had. */
  readonly user: string;
  readonly operation: Operation;
  /**
   * When its caller stops waiting, in this process's monotonic time, which all threads share. Nothing begins to act on
   * it after that. Left out, the core allows it a stock client's timeout.
   */
  readonly deadlineMs?: number;
  /** How long it may have waited because its connection was not being read. That counts against the default. */
  readonly unreadMs?: number;
  /** Its caller may not wait for the answer, so it is carried out even if its connection closes first. */
  readonly outlivesConnection?: boolean;
  /** The shard that it is for, if that may be another. */
  readonly shard?: string;
}

/** From a front end to the core. */
export type Request =
  | CallRequest
  /** `isByClient` is false when this side ended the connection, so that its client is expected back. */
  | { readonly type: 'closed'; readonly connection: number; readonly isByClient?: boolean }
  /** The caller has given this call up. It is dropped unless it has begun, and is answered in either case. */
  | { readonly type: 'cancel'; readonly connection: number; readonly ticket: number }
  /** This much of the records in a connection's answers has been written or dropped. */
  | { readonly type: 'sent'; readonly connection: number; readonly bytes: number }
  | { readonly type: 'told'; readonly connection: number; readonly id: number; readonly answer: Relayed }
  /** A connection's first unsigned request was let through. */
  | { readonly type: 'unsigned'; readonly host: string };

/** What the broker tells a client unasked. */
export type Push =
  | { readonly kind: 'membersChanged'; readonly group: string }
  | { readonly kind: 'checkTransaction'; readonly id: number; readonly prepared: Delivery }
  | {
      readonly kind: 'offsetsReset';
      readonly group: string;
      readonly topic: string;
      readonly offsets: QueueOffset[];
    }
  | { readonly kind: 'question'; readonly id: number; readonly question: Relayed };

/** From the core to a front end. */
export type Reply =
  | {
      readonly type: 'answer';
      readonly connection: number;
      readonly ticket: number;
      readonly answer: Answer;
      /** This member is a follower, and the answer is its master's. */
      readonly isRelayed?: boolean;
    }
  /** `master` is of release 0.1, and takes this call only as the remoting frame that it came in. */
  | {
      readonly type: 'redirect';
      readonly connection: number;
      readonly ticket: number;
      readonly master: Address;
    }
  /** The master that this connection's calls were redirected to has been replaced. */
  | { readonly type: 'masterGone'; readonly connection: number }
  | { readonly type: 'push'; readonly connection: number; readonly push: Push };

export function result(value: unknown): Answer {
  return { type: 'result', value };
}

/** The bytes of an answer that count against its connection's credit until they are `sent`. */
export function deliveredBytes(answer: Answer): number {
  return answer.type === 'result'
    ? ((answer.value as Partial<Delivery> | undefined)?.records?.length ?? 0)
    : 0;
}
