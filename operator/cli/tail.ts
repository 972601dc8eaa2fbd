import { once } from 'node:events';
import { setTimeout } from 'node:timers/promises';
import { z } from 'zod';
import { type Position, type ReadMessage, ReadMessages } from '../../runtime/control/message-commands.ts';
import { UserError } from '../platform/errors.ts';
import { type Broker, noSuch } from './broker.ts';
import { type OutputOptions, sayInTurn, warn } from './output.ts';
import { readPosition } from './positions.ts';
import { type BrokerOptions, reachBroker } from './reach-broker.ts';
import { describeMessage, type ShownMessage, toShown } from './shown-message.ts';

const WAIT_MS = 1000;
/** These tries last much longer than a failover. */
const RECONNECT = { tries: 60, pauseMs: 500 };
const Offsets = z.array(z.int());

export interface TailOptions extends BrokerOptions, OutputOptions {
  readonly from: string;
  readonly tags: string;
  readonly count?: number;
  readonly follow: boolean;
}

export interface TailRequest {
  readonly topic: string;
  readonly from: Position;
  readonly tags: string;
  readonly follow: boolean;
  readonly signal: AbortSignal;
  /** It is given each batch of messages. Their shard is not read again until it has resolved. */
  readonly take: (messages: ShownMessage[]) => Promise<void>;
  readonly warn: (text: string) => void;
}

interface Cursor {
  readonly shard: string;
  /** The offsets are undefined while the shard does not have the topic. */
  offsets: number[] | undefined;
  /** A tail that does not follow stops here, so it ends even if its own copies come to the topic. */
  readonly ends: number[] | undefined;
}

export async function tail(name: string, topic: string, options: TailOptions): Promise<void> {
  const from = readPosition('--from', options.from);
  using broker = await reachBroker(name, options);
  let left = options.count ?? Infinity;
  const stop = new AbortController();
  const { signal } = stop;
  const take = async (messages: ShownMessage[]): Promise<void> => {
    const shown = messages.slice(0, left);
    if (shown.length === 0) return;
    const isLast = (left -= shown.length) === 0;
    const hasReader = await sayInTurn(shown.map((message) => describeMessage(message, options)).join('\n'));
    if (isLast || !hasReader) stop.abort();
  };
  const tailing = tailTopic(broker, { ...options, topic, from, signal, take, warn });
  await Promise.race([tailing, once(signal, 'abort')]).finally(() => stop.abort());
}

/** Reads a topic on every shard, until its end or until the signal aborts. */
export async function tailTopic(broker: Broker, request: TailRequest): Promise<void> {
  const { topic, from, follow } = request;
  const starts = new Map(await broker.askAll({ name: 'positions', topic, at: from }, Offsets));
  const ends = new Map(follow ? [] : await broker.askAll({ name: 'positions', topic, at: 'End' }, Offsets));
  if (starts.size === 0) {
    if (!follow) throw noSuch('topic', topic);
    request.warn(`the topic "${topic}" does not exist yet; waiting for it`);
  }
  const cursors = broker.shards.map((shard) => ({
    shard,
    offsets: starts.get(shard),
    ends: ends.get(shard),
  }));
  await Promise.all(cursors.map((cursor) => tailShard(broker, cursor, request)));
}

async function tailShard(broker: Broker, cursor: Cursor, request: TailRequest): Promise<void> {
  const { topic, follow, signal } = request;
  for (let failures = 0; !signal.aborted;) {
    try {
      const messages = await readSome(broker, cursor, request);
      if (!messages) return;
      messages.sort((a, b) => a.storedAtMs - b.storedAtMs);
      await request.take(messages.map((message) => toShown(topic, cursor.shard, message)));
      failures = 0;
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof UserError) || !follow || ++failures > RECONNECT.tries) throw error;
      if (failures === 1) request.warn(`${error.message}; trying again`);
      await setTimeout(RECONNECT.pauseMs);
    }
  }
}

/** Reads the next messages. It returns undefined at the end of the topic, unless the command follows the topic. */
async function readSome(
  broker: Broker,
  cursor: Cursor,
  { topic, tags, follow }: TailRequest,
): Promise<ReadMessage[] | undefined> {
  const { shard, offsets: before, ends } = cursor;
  if (!before) {
    if (!follow) return undefined;
    await setTimeout(WAIT_MS / 4);
    cursor.offsets =
      (await broker.ask(shard, { name: 'positions', topic, at: 'First' }, Offsets.nullable())) ?? undefined;
    return [];
  }
  if (ends?.every((end, queueId) => (before[queueId] ?? 0) >= end)) return undefined;
  const command = { name: 'read', topic, offsets: before, ends, tags, waitMs: follow ? WAIT_MS : 0 } as const;
  const { messages, offsets } = await broker.ask(shard, command, ReadMessages);
  cursor.offsets = offsets;
  if (follow) return messages;
  const hasMoved = offsets.some((offset, queueId) => offset !== (before[queueId] ?? 0));
  return hasMoved
    ? messages.filter(({ queueId, queueOffset }) => queueOffset < (ends?.[queueId] ?? 0))
    : undefined;
}
