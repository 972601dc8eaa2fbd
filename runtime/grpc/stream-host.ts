import type { GrpcLimits } from './limits.ts';
import type { Account, RequestBudget } from './request-budget.ts';
import type { TurnQueue } from './turn-queue.ts';

/** The headers that every response has. In the list, their names and values alternate. */
export interface CommonHeaders {
  readonly fields: Readonly<Record<string, string>>;
  readonly list: readonly string[];
}

/** What the streams of one connection share. */
export interface StreamHost {
  readonly limits: GrpcLimits;
  readonly windowBytes: number;
  readonly responseHeaders: CommonHeaders;
  readonly budget: RequestBudget;
  readonly account: Account;
  readonly turns: TurnQueue;
  /** Counts memory that the budget does not. The connection is closed if the thread has too much, and it has the most. */
  countMemory(change: number): void;
  /** This much has been read or written. */
  countTraffic(bytes: number): void;
  countFrame(this: void): void;
}
