import { setTimeout } from 'node:timers/promises';
import type { Logger } from 'pino';
import type { TryFailure } from '../../control/dead-letters.ts';
import { describeMessage } from '../model/message-fields.ts';
import {
  CANCELLED,
  CODES,
  EXPIRED_RUNNING,
  type Failure,
  type Outcome,
  WORKER_LOST,
} from '../model/failures.ts';
import type { CallSource } from '../model/messages.ts';
import { readTrace } from '../model/trace-context.ts';
import type { MessageRun, RunResult } from '../messaging/subscriber.ts';
import { type PooledWorker, SILENT_MS } from '../workers/pooled-worker.ts';
import { callInside, INNER_ORIGIN, type Submit } from './inner-calls.ts';
import type { RpcCall } from './rpc-call.ts';

const WORKER_POLL_MS = 25;

/** Offers a broker's message to its method as a call. */
export function runMessage(
  method: string,
  message: NonNullable<CallSource['message']>,
  body: Buffer,
  { submit, log }: { submit: Submit; log: Logger },
): MessageRun {
  const origin = { ...INNER_ORIGIN, address: 'broker', name: undefined, message };
  const text = body.toString('latin1');
  const { call, outcome } = callInside(submit, ['call', 0, 0, method, text, body.length, origin, 0]);
  const fields = (cause: string): object => ({
    method,
    ...describeMessage(message),
    traceId: readTrace(message.properties)?.traceId,
    cause,
  });
  return {
    result: outcome.then(async (it) => {
      const result = await classify(it, call);
      const cause =
        (it === WORKER_LOST && 'its worker was lost') || (it === EXPIRED_RUNNING && 'it passed its timeout');
      // The worker logs what a handler throws.
      if (cause && result.outcome === 'Failed') log.error(fields(cause), 'a message failed');
      else if (cause && result.outcome === 'Interrupted')
        log.warn(fields(cause), 'a message was interrupted');
      return typeof it === 'string' ? result : { ...result, failure: toTryFailure(it) };
    }),
    withdraw: () => {
      if (call && isWaiting(call)) call.signal({ type: 'abort', cause: 'Cancel' });
    },
  };
}

function toTryFailure(failure: Failure): TryFailure {
  if (failure === WORKER_LOST) return { reason: 'Crashed' };
  if (failure === EXPIRED_RUNNING) return { reason: 'TimedOut' };
  return { reason: 'Threw', error: failure.thrown ?? failure.message };
}

/** A worker that is not blocked may start its next call at any moment, so that call does not count as waiting. */
function isWaiting(call: RpcCall): boolean {
  const { worker } = call;
  if (call.isAnswered) return false;
  return !worker || (!worker.hasStarted(call) && performance.now() - worker.lastMessageAt >= SILENT_MS);
}

/** What a handler throws arrives as a copy, so it is never one of the constants that are compared here. */
async function classify(outcome: Outcome, call: RpcCall | undefined): Promise<RunResult> {
  if (typeof outcome === 'string') return { outcome: 'Handled' };
  if (outcome === WORKER_LOST) return { outcome: 'Interrupted' };
  if (outcome === EXPIRED_RUNNING) return { outcome: await classifyTimeout(call!) };
  if (outcome === CANCELLED || outcome.code === CODES.refused || outcome.code === CODES.pastDeadline)
    return { outcome: 'NotRun', retryAfterMs: outcome.retryAfterMs };
  return { outcome: 'Failed' };
}

/** Code that blocks a worker makes all its calls late. A timeout is a call's own only if its worker was responsive. */
async function classifyTimeout(call: RpcCall): Promise<RunResult['outcome']> {
  const { worker } = call;
  if (!worker) return 'Interrupted';
  if (!worker.hasStarted(call)) return 'NotRun';
  const [{ isHeldUp } = {}] = worker.locate([call], performance.now());
  return !isHeldUp && (await isResponsive(worker)) ? 'Failed' : 'Interrupted';
}

/** Tells whether the worker sends its next message before it has been silent for too long. */
async function isResponsive(worker: PooledWorker): Promise<boolean> {
  const before = worker.lastMessageAt;
  while (performance.now() - before < SILENT_MS) {
    await setTimeout(WORKER_POLL_MS);
    if (worker.lastMessageAt > before) return true;
  }
  return false;
}
