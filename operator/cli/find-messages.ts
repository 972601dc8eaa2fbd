import { z } from 'zod';
import {
  LookedUp,
  MAX_BATCH,
  Outcome,
  type ReadMessage,
  ReadMessages,
} from '../../runtime/control/message-commands.ts';
import { type Broker, noSuch } from './broker.ts';
import { type ShownMessage, toShown } from './shown-message.ts';

const Offsets = z.array(z.int());

export interface Search {
  readonly topic: string;
  readonly key?: string;
  readonly id?: string;
  readonly fromMs?: number;
  readonly toMs?: number;
  readonly maxCount: number;
}

interface Found extends ReadMessage {
  readonly shard: string;
}

/** A stream gives messages in the order of the search, a page at a time. */
interface Stream {
  page: Found[];
  isOver: boolean;
}

/** A shard's streams are one for each queue in a search by time, and otherwise just one. */
interface ShardSearch {
  readonly streams: readonly Stream[];
  /** Reads on in the streams that have no page. It need not get to them all. */
  refill(): Promise<void>;
}

/**
 * Yields batches of messages from all shards, with what each group has done with them. A search by key or id has the
 * newest first, and one by time the oldest. It returns whether there are more than `maxCount`.
 */
export async function* findMessages(broker: Broker, search: Search): AsyncGenerator<ShownMessage[], boolean> {
  const { topic, fromMs } = search;
  const key = search.id ?? search.key;
  const at = key === undefined ? (fromMs ?? 'First') : 'First';
  const starts = await broker.askAll({ name: 'positions', topic, at }, Offsets);
  if (starts.length === 0) throw noSuch('topic', topic);
  const shards = await Promise.all(
    starts.map(async ([shard, offsets]) =>
      key === undefined ? byTime(broker, shard, search, offsets) : byKey(broker, shard, search, key),
    ),
  );
  const streams = shards.flatMap((shard) => shard.streams);
  for (let left = search.maxCount; streams.some(({ page, isOver }) => page.length > 0 || !isOver);) {
    await Promise.all(shards.filter((shard) => shard.streams.some(isDry)).map((shard) => shard.refill()));
    const next = takeNext(streams, key === undefined ? 1 : -1);
    if (Math.min(left, next.length) > 0) yield await withOutcomes(broker, topic, next.slice(0, left));
    if ((left -= next.length) < 0) return true;
  }
  return false;
}

function isDry({ page, isOver }: Stream): boolean {
  return page.length === 0 && !isOver;
}

/** Takes, in order, the messages that no stream can still have an earlier one than. */
function takeNext(streams: readonly Stream[], direction: 1 | -1): Found[] {
  const rank = ({ storedAtMs }: Found): number => direction * storedAtMs;
  if (streams.some(isDry)) return [];
  const limit = streams.reduce(
    (least, { page, isOver }) => (isOver ? least : Math.min(least, rank(page.at(-1)!))),
    Infinity,
  );
  return streams
    .flatMap(({ page }) => page.splice(0, page.findLastIndex((message) => rank(message) <= limit) + 1))
    .sort((a, b) => rank(a) - rank(b));
}

function byKey(broker: Broker, shard: string, search: Search, key: string): ShardSearch {
  const { topic, id, fromMs = 0, toMs = Number.MAX_SAFE_INTEGER } = search;
  const stream: Stream = { page: [], isOver: false };
  let before: number | undefined;
  const refill = async (): Promise<void> => {
    const command = { name: 'lookUp', topic, key, isUnique: id !== undefined, fromMs, toMs, before } as const;
    const found = await broker.ask(shard, command, LookedUp);
    before = found.before;
    stream.page = found.messages.map((message) => ({ ...message, shard }));
    stream.isOver = before === undefined;
  };
  return { streams: [stream], refill };
}

async function byTime(
  broker: Broker,
  shard: string,
  { topic, toMs, maxCount }: Search,
  starts: number[],
): Promise<ShardSearch> {
  const last = await broker.ask(
    shard,
    { name: 'positions', topic, at: toMs === undefined ? 'End' : toMs + 1 },
    Offsets,
  );
  // One message more than is wanted shows that there are more.
  const ends = starts.map((start, queueId) => Math.min(last[queueId] ?? 0, start + maxCount + 1));
  const streams: Stream[] = starts.map((start, queueId) => ({ page: [], isOver: start >= ends[queueId]! }));
  let offsets = starts;
  const refill = async (): Promise<void> => {
    const wanted = ends.map((end, queueId) => (isDry(streams[queueId]!) ? end : 0));
    const read = await broker.ask(
      shard,
      { name: 'read', topic, offsets, ends: wanted, tags: '*', waitMs: 0 },
      ReadMessages,
    );
    offsets = read.offsets;
    for (const message of read.messages) streams[message.queueId]!.page.push({ ...message, shard });
    for (const [queueId, stream] of streams.entries()) stream.isOver = offsets[queueId]! >= ends[queueId]!;
  };
  return { streams, refill };
}

async function withOutcomes(
  broker: Broker,
  topic: string,
  messages: readonly Found[],
): Promise<ShownMessage[]> {
  const outcomes = new Map<Found, Outcome[]>();
  const askShard = async ([shard, rest]: [string, Found[]]): Promise<void> => {
    // The broker reads neighbours together.
    rest.sort((a, b) => a.queueId - b.queueId || a.queueOffset - b.queueOffset);
    while (rest.length > 0) {
      const places = rest.slice(0, MAX_BATCH).map(({ queueId, queueOffset }) => ({ queueId, queueOffset }));
      const answers = await broker.ask(
        shard,
        { name: 'outcomes', topic, places },
        z.array(z.array(Outcome)).min(1),
      );
      for (const [at, message] of rest.splice(0, answers.length).entries())
        outcomes.set(message, answers[at]!);
    }
  };
  await Promise.all([...Map.groupBy(messages, ({ shard }) => shard)].map(askShard));
  return messages.map((message) => ({
    ...toShown(topic, message.shard, message),
    groups: outcomes.get(message),
  }));
}
