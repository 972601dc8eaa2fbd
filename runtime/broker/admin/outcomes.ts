import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import { getOrInsert } from '../../control/maps.ts';
import { MAX_BATCH } from '../../control/message-commands.ts';
import type { Outcome, QueuePlace } from '../../control/message-commands.ts';
import type { Access } from '../features/access.ts';
import {
  groupsToShow,
  identify,
  mayHaveCopies,
  statusInQueue,
  statusOfDeadLetters,
  statusOfRetries,
  statusOfTimer,
} from '../features/outcomes.ts';
import type { Status } from '../features/outcomes.ts';
import { hasLiveTimers } from '../features/purges.ts';
import { dueTimeOf } from '../features/timers.ts';
import { findQueue } from '../features/topics.ts';
import type { CallContext } from '../master/call-context.ts';
import type { Offsets } from '../master/offsets.ts';
import { bytesOf, readAt } from '../master/read-at.ts';
import { readMessage } from '../model/message-record.ts';
import type { Params } from '../model/messages.ts';
import { deadLetterTopic, retryTopic } from '../model/names.ts';
import type { LoggedRecord } from '../model/record.ts';
import type { Topic } from '../model/shard-state.ts';
import { takeUpTo } from '../store/read-extents.ts';
import type { ShardStore } from '../store/shard-store.ts';
import { findLiveTimers } from './topic-timers.ts';

/** Waiting retries are in no index by id, so they are read. A group with more of them than this is not searched. */
const MAX_WAITING = { count: 20_000, bytes: 64 * 1024 * 1024 };
/** The search counts against its user's quota, and must not stop that user's consumers for long. */
const MAX_WAITING_QUOTA_SECONDS = 2;
const REMEMBERED_GROUPS = 2;
const CONCURRENT_SEARCHES = 16;
/** One call reads about this much of the messages, and as much of their copies. */
const READ_BYTES = 1024 * 1024;
/** One call answers for about this many pairs of a message and a group. */
const MAX_OUTCOMES = 2048;
/** A message has a copy for each try, and only the newest few can still be open. */
const MAX_COPIES = 4;
const MAX_COPY_READS = { count: 256, bytes: 16 * READ_BYTES };

interface Dependencies {
  readonly store: ShardStore;
  readonly offsets: Offsets;
}

/** This has a group's waiting retries, by their topic of origin and their id. It is undefined if there are too many. */
type Waiting = Map<string, Status> | undefined;

/** This counts what one call has read. */
interface Tally {
  messageBytes: number;
  copyBytes: number;
  waitingBytes: number;
}

/** Says what groups have done with messages. */
export class Outcomes {
  readonly #parts: Dependencies;
  /** A long search comes in many calls, which need not each read the same waiting retries. */
  readonly #waiting = new LRUCache<string, Promise<Waiting>>({ max: REMEMBERED_GROUPS });

  constructor(parts: Dependencies) {
    this.#parts = parts;
  }

  /** Answers for the first of these messages, or for all of them. */
  async find({ topic, places }: Params<'outcomes'>, call: CallContext): Promise<Outcome[][]> {
    const { store } = this.#parts;
    call.access.check(store.state, 'subscribe', topic);
    const groups = groupsToShow(store.state, topic, call.access);
    if (groups.length === 0) return places.map(() => []);
    const asked = places.slice(0, Math.ceil(MAX_OUTCOMES / groups.length));
    const found: Outcome[][] = [];
    const tally: Tally = { messageBytes: 0, copyBytes: 0, waitingBytes: 0 };
    const waiting = new Map<string, Promise<Waiting>>();
    const waitingOf = (group: string): Promise<Waiting> =>
      getOrInsert(waiting, group, () => this.#findWaiting(group, call.access, tally));
    const inTurn = pLimit(CONCURRENT_SEARCHES);
    /** It resolves to undefined if the call has read enough. The first message is always answered for. */
    const outcomesOf = async (
      record: LoggedRecord | undefined,
      at: number,
    ): Promise<Outcome[] | undefined> => {
      const outcomes = await inTurn.map(record ? groups : [], async (group) =>
        found.length + at > 0 && tally.copyBytes >= READ_BYTES
          ? undefined
          : { group, ...(await this.#statusOf({ group, topic }, record!.bytes, waitingOf, tally)) },
      );
      return outcomes.every((it) => it !== undefined) ? outcomes : undefined;
    };
    const search = async (): Promise<void> => {
      while (found.length < asked.length && tally.messageBytes < READ_BYTES) {
        const { queueId, offsets } = firstRun(asked.slice(found.length));
        const queue = findQueue(store.state, { topic, queueId });
        const records = await readAt(store, queue, offsets, READ_BYTES - tally.messageBytes);
        tally.messageBytes += bytesOf(records);
        for (const outcomes of await Promise.all(records.map(outcomesOf))) {
          if (!outcomes) return;
          found.push(outcomes);
        }
      }
    };
    await call.metered(async () => {
      await call.read('Scan', search);
      return tally.messageBytes + tally.copyBytes + tally.waitingBytes;
    });
    return found;
  }

  async #statusOf(
    { group, topic }: { readonly group: string; readonly topic: string },
    record: Buffer,
    waitingOf: (group: string) => Promise<Waiting>,
    tally: Tally,
  ): Promise<Status> {
    const { store, offsets } = this.#parts;
    const { state } = store;
    const { queueId, storedAtMs } = readMessage(record, 0);
    const isRunning = (state.groups.get(group)?.members.size ?? 0) > 0;
    const pulledOffset = isRunning ? offsets.activity({ group, topic, queueId }).pulledOffset : 0;
    const status = statusInQueue(state, { group, topic }, record, pulledOffset);
    const identity = mayHaveCopies(status) && identify(record, topic);
    if (!identity) return status;
    const search = { ...identity, fromMs: storedAtMs };
    const dead = statusOfDeadLetters(
      state,
      group,
      await findCopies(store, deadLetterTopic(group), search, tally),
    );
    if (dead) return dead;
    const waiting = await waitingOf(group);
    const retried =
      waiting?.get(`${identity.origin} ${identity.id}`) ??
      statusOfRetries(state, group, await findCopies(store, retryTopic(group), search, tally));
    return retried ?? (waiting ? status : { state: 'Unknown' });
  }

  #findWaiting(group: string, { quota, tenant }: Access, tally: Tally): Promise<Waiting> {
    const { store } = this.#parts;
    const topic = store.state.topics.get(retryTopic(group));
    if (!topic || !hasLiveTimers(topic)) return Promise.resolve(new Map());
    const rates = [quota, tenant?.quota].map((it) => it?.consumeBytesPerSecond ?? Infinity);
    if (topic.usage.timerBytes > MAX_WAITING_QUOTA_SECONDS * Math.min(...rates))
      return Promise.resolve(undefined);
    const version = [topic.id, topic.lastTimerId, topic.usage.timers, topic.timersPurgedBefore].join();
    const waiting = this.#waiting.get(version) ?? readWaiting(store, topic, tally);
    this.#waiting.set(version, waiting);
    waiting.catch(() => this.#waiting.delete(version));
    return waiting;
  }
}

/** Returns the offsets of the first places, as far as they are in one queue. */
function firstRun(places: readonly QueuePlace[]): { queueId: number; offsets: number[] } {
  const { queueId } = places[0]!;
  const end = places.findIndex((place) => place.queueId !== queueId);
  return { queueId, offsets: places.slice(0, end < 0 ? undefined : end).map((it) => it.queueOffset) };
}

async function findCopies(
  { state, reader }: ShardStore,
  name: string,
  { id, origin, fromMs }: { readonly id: string; readonly origin: string; readonly fromMs: number },
  tally: Tally,
): Promise<Buffer[]> {
  const topic = state.topics.get(name);
  if (!topic || topic.usage.records === topic.usage.timers) return [];
  const copies = [];
  let [reads, readBytes] = [0, 0];
  for await (const { bytes } of reader.withKey(topic.id, id, fromMs, Infinity)) {
    const found = readMessage(bytes, 0).topicId === topic.id ? identify(bytes, name) : undefined;
    if (found?.id === id && found.origin === origin) copies.push(bytes);
    tally.copyBytes += bytes.length;
    readBytes += bytes.length;
    if (copies.length === MAX_COPIES || ++reads === MAX_COPY_READS.count || readBytes >= MAX_COPY_READS.bytes)
      break;
  }
  return copies;
}

async function readWaiting(store: ShardStore, topic: Topic<'Acknowledged'>, tally: Tally): Promise<Waiting> {
  const { timers: count, timerBytes } = topic.usage;
  const timers =
    count <= MAX_WAITING.count && timerBytes <= MAX_WAITING.bytes
      ? await findLiveTimers(store, topic)
      : undefined;
  if (!timers) return undefined;
  const waiting = new Map<string, Status>();
  for (let at = 0; at < timers.length;) {
    for (const { bytes } of await store.reader.read(takeUpTo(timers.slice(at, at + MAX_BATCH), READ_BYTES))) {
      tally.waitingBytes += bytes.length;
      const found = identify(bytes, topic.name);
      const dueMs = dueTimeOf(store.state, timers[at++]!);
      if (found) waiting.set(`${found.origin} ${found.id}`, statusOfTimer(bytes, dueMs));
    }
  }
  return waiting;
}
