import { runInThisContext } from 'node:vm';
import type { Call } from '../../scheduler/call.ts';
import type { CallQueue } from '../../scheduler/call-queue.ts';
import { FifoQueue } from '../../scheduler/fifo-queue.ts';
import type { CustomQueue, QueuedCall } from '../../service/index.ts';
import { decodeRequest } from '../model/http-text.ts';
import { readMessage, readMetadata, readRequest } from '../runner/params.ts';
import { describeError } from '../workers/describe-error.ts';
import type { RpcCall } from './rpc-call.ts';

/**
 * Makes queues of the module's class. Only its source comes to the scheduler's thread: importing the module here
 * would run its connections, timers and native code where a fault ends the pod.
 */
export function customQueues(source: string, onFault: (why: string) => void): () => CallQueue {
  return () => new GuardedQueue(source, onFault);
}

/** The user's queue only chooses the order. After its first fault, calls go first in, first out, and none is lost. */
class GuardedQueue implements CallQueue {
  readonly #arrivals = new FifoQueue();
  readonly #views = new Map<Call, QueuedCall>();
  readonly #calls = new WeakMap<QueuedCall, Call>();
  readonly #onFault: (why: string) => void;
  #order: CustomQueue | undefined;

  constructor(source: string, onFault: (why: string) => void) {
    this.#onFault = onFault;
    this.#guard(() => {
      const Queue = runInThisContext(`(${source})`, { filename: 'CallQueue' }) as new () => CustomQueue;
      const order = new Queue();
      const missing = (['push', 'take', 'remove'] as const).find((name) => typeof order[name] !== 'function');
      if (missing) throw new TypeError(`it has no method ${missing}`);
      this.#order = order;
    });
  }

  get size(): number {
    return this.#arrivals.size;
  }

  push(call: Call): void {
    const view = viewOf(call as RpcCall);
    this.#arrivals.push(call);
    this.#views.set(call, view);
    this.#calls.set(view, call);
    this.#guard(() => this.#order?.push(view));
  }

  remove(call: Call): void {
    this.#guard(() => this.#order?.remove(this.#views.get(call)!));
    this.#forget(call);
  }

  take(): Call | undefined {
    const call = this.size > 0 ? (this.#guard(() => this.#choose()) ?? this.#arrivals.oldest) : undefined;
    if (call) this.#forget(call);
    return call;
  }

  #choose(): Call | undefined {
    if (!this.#order) return undefined;
    const view = this.#order.take();
    const call = view && this.#calls.get(view);
    if (call && this.#views.get(call) === view) return call;
    throw new TypeError('take() did not return one of the waiting calls');
  }

  #forget(call: Call): void {
    this.#arrivals.remove(call);
    this.#views.delete(call);
  }

  #guard<Result>(step: () => Result): Result | undefined {
    try {
      return step();
    } catch (error) {
      this.#order = undefined;
      const hint = error instanceof ReferenceError ? ' (it can use nothing from the rest of the module)' : '';
      this.#onFault(
        `the module's CallQueue failed, so calls go first in, first out: ${describeError(error)}${hint}`,
      );
      return undefined;
    }
  }
}

/** Params that cannot be read fail their own call in its worker. They must not fail the queue. */
function paramsOf(origin: RpcCall['origin'], body: string): unknown {
  const { grpcPath, message, socket } = origin;
  if (grpcPath || socket) return undefined;
  try {
    return message ? readMessage(Buffer.from(body, 'latin1')) : readRequest(body, origin).params;
  } catch {
    return undefined;
  }
}

function viewOf({ method, origin, body, submittedAt, deadline }: RpcCall): QueuedCall {
  let parsed: { params?: unknown } | undefined;
  let metadata: QueuedCall['metadata'] | undefined;
  return {
    method: method.name,
    access: method.access,
    caller: { address: origin.address, name: origin.name },
    arrivedAt: submittedAt,
    deadline,
    get metadata() {
      return (metadata ??= readMetadata(origin, origin.socket && decodeRequest(body)));
    },
    get params() {
      return (parsed ??= { params: paramsOf(origin, body) }).params;
    },
  };
}
