import type { Dev } from '../support/dev.ts';
import { arrive, type Send, type Traffic } from './open-loop.ts';

const LOAD_LIMIT_MS = 60_000;

export interface Fault {
  /** The causes that are stated, or the lack of one. */
  readonly says: RegExp;
  /** What `status.tuning.limit` has by then. Null for no limit. */
  readonly limit?: { readonly cause: string; readonly method?: string } | null;
  /** How long it takes to show. */
  readonly afterMs?: number;
  /** With `mend`, the fault is one that more handlers cannot help, and that can be ended. */
  readonly plant: (running: AsyncDisposableStack) => Promise<Dev & { mend?: () => Promise<unknown> }>;
}

export const calls = (method: string, perSecond: number, params?: unknown): Traffic => ({
  method,
  params,
  perSecond,
  deadlineMs: 1000,
});

export function keepOffering(running: AsyncDisposableStack, send: Send, traffic: Traffic[]) {
  const stop = running.adopt(new AbortController(), (it) => it.abort());
  void arrive(send, LOAD_LIMIT_MS, () => traffic, stop.signal);
}
