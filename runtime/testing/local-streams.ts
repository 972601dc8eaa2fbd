import { EventEmitter, on } from 'node:events';
import { deserialize, serialize } from 'node:v8';
import { encodeTextFrame, PREFIX_BYTES } from '../grpc/framing.ts';
import type { Inbound, Item } from '../rpc/model/messages.ts';
import { type LocalWorker, toOrigin, unwrap } from './local-worker.ts';
import type { TestCallOptions } from './types.ts';

const encode = (value: unknown): string => encodeTextFrame(serialize(value));
const decode = (frame: string): unknown => deserialize(Buffer.from(frame.slice(PREFIX_BYTES), 'latin1'));

/** Calls a method as gRPC would, with copies of the values in place of protobuf messages. */
export async function* streamLocally(
  worker: LocalWorker,
  { method, params, yields }: { method: string; params: unknown; yields: boolean },
  options: TestCallOptions,
): AsyncGenerator {
  const source = isAsyncIterable(params) ? params[Symbol.asyncIterator]() : undefined;
  const events = new EventEmitter();
  const items = on(events, 'item', { close: ['end'] }) as AsyncIterable<[Item, (signal: Inbound) => void]>;
  const left = new AbortController();
  const sendNext = async (reply: (signal: Inbound) => void): Promise<void> => {
    const { done = false, value } = (await source!.next()) as { done?: boolean; value: unknown };
    reply({ type: 'items', items: done ? '' : encode(value), isLast: done });
  };
  const ended = worker.run({
    method,
    body: source ? '' : encode(params),
    origin: { ...toOrigin(options), grpcPath: `/${method}` },
    codec: { requestStream: source !== undefined, responseStream: yields, encode, decode },
    timeoutMs: options.timeoutMs,
    signal: AbortSignal.any([left.signal, options.signal ?? left.signal]),
    onSignal: (signal, reply) => {
      if (signal.type === 'item') events.emit('item', signal, reply);
      if (signal.type === 'demand') sendNext(reply).catch((error: unknown) => left.abort(error));
    },
  });
  void Promise.allSettled([ended]).then(() => events.emit('end'));
  try {
    for await (const [{ item, cost }, reply] of items) {
      yield decode(item);
      reply({ type: 'written', cost });
    }
    const result = unwrap(await ended);
    if (!yields) yield decode(result);
  } finally {
    left.abort();
  }
}

export function isAsyncIterable(value: unknown): value is AsyncIterable<unknown> {
  return Symbol.asyncIterator in Object(value);
}
