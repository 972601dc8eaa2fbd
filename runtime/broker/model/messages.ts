import type { Address } from '../../control/settings.ts';
import type { AdminCalls, QueueOffset } from './admin-calls.ts';
import type { CommandCall } from './chore-calls.ts';
import type { ClientCalls, Delivery, LocatedPull, NameCalls, Relayed } from './client-calls.ts';
import type { Failure } from './failure.ts';

type Calls = ClientCalls & AdminCalls & NameCalls & CommandCall;
export type CallType = keyof Calls;
export type Params<Type extends CallType> = Calls[Type][0];
export type Result<Type extends CallType> = Calls[Type][1];
export type Operation<Type extends CallType = CallType> = {
  [T in Type]: { readonly type: T } & Params<T>;
}[Type];

export type Answer = Failure | { readonly type: 'result'; readonly value: unknown };

/** These users are not in the settings. No Secret can have their names. */
export const UNSIGNED_USER = '(unsigned)';
export const TRUSTED_USER = '(trusted)';

/** Calls that have no connection carry this number. Nothing can be pushed to it. */
export const STATELESS = 0;

/**
 * gRPC's connections have negative numbers, also on a link, and so never meet those of remoting. Their clients fetch
 * what others are pushed, such as the checks of transactions.
 */
export function isGrpcConnection(number: number): boolean {
  return number < 0;
}

/** A client that closes its connection sooner than this after a send has not timed out. It is shutting down. */
export const SHORTEST_TIMEOUT_MS = 500;

export interface CallRequest {
  readonly type: 'call';
  /** The front end numbers each connection, and each call within it. */
  readonly connection: number;
  readonly ticket: number;
  readonly bytes: number;
  /** This user signed the request. */
  readonly user: string;
  readonly operation: Operation;
  /**
   * The caller stops waiting at this time, on the monotonic clock that all threads of the process share. Nothing begins
   * to act on the call after that. Without a deadline, the core allows a stock client's timeout.
   */
  readonly deadlineMs?: number;
  /** The caller may not wait for the answer, so the call is carried out even if its connection closes first. */
  readonly outlivesConnection?: boolean;
  /** This names the shard that the call is for, if that may not be the member's own. */
  readonly shard?: string;
}

/** A front end sends these to the core. */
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

/** The broker sends a push to a client without being asked. */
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

/** The core sends these to a front end. */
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

/** Returns the bytes of an answer that count against its connection's credit until they are `sent`. */
export function deliveredBytes(answer: Answer): number {
  if (answer.type !== 'result') return 0;
  const delivery = answer.value as Partial<Delivery & LocatedPull> | undefined;
  return delivery?.located?.bytes ?? delivery?.records?.length ?? 0;
}
