import { getOrInsert } from '../../control/maps.ts';
import type { Outcome } from '../../control/message-commands.ts';
import {
  groupsToShow,
  identify,
  mayHaveCopies,
  statusInQueue,
  statusOfCopies,
} from '../features/outcomes.ts';
import type { Copies } from '../features/outcomes.ts';
import { hasLiveTimers } from '../features/purges.ts';
import { dueTimeOf } from '../features/timers.ts';
import { findQueue } from '../features/topics.ts';
import type { CallContext } from '../master/call-context.ts';
import type { LogJournal } from '../master/log-journal.ts';
import type { Offsets } from '../master/offsets.ts';
import { messageStoredAtMs, readMessage } from '../model/message-record.ts';
import type { Params } from '../model/messages.ts';
import { deadLetterTopic, retryTopic } from '../model/names.ts';
import { takeUpTo } from '../store/read-extents.ts';
import type { ShardStore } from '../store/shard-store.ts';
import { findLiveTimers } from './topic-timers.ts';

/** Waiting retries are in no index by id, so they are read. A group with more of them than this is not searched. */
const MAX_WAITING = { count: 20_000, bytes: 64 * 1024 * 1024 };
const READ_BYTES = 1024 * 1024;
/** One call answers for about this many pairs of a message and a group. */
const MAX_OUTCOMES = 2048;
/** A message has a copy for each try, and only the newest few can still be open. */
const MAX_COPIES = 4;
const MAX_COPY_READS = 256;

interface Dependencies {
  readonly journal: LogJournal;
  readonly store: ShardStore;
  readonly offsets: Offsets;
}

/** Waiting retries are keyed by their topic of origin and their id. */
type Waiting = Map<string, Copies['waiting']> | 'Unknown';

/** Says what each group has done with the first of these messages, or with all of them. */
export async function findOutcomes(
  { journal, store, offsets }: Dependencies,
  { topic, places }: Params<'outcomes'>,
  call: CallContext,
): Promise<Outcome[][]> {
  const { state } = journal;
  call.access.check(state, 'subscribe', topic);
  offsets.flush();
  const groups = groupsToShow(state, topic, call.access);
  const waitingByGroup = new Map<string, Promise<Waiting>>();
  const outcomeOf = async (group: string, record: Buffer, queueId: number): Promise<Outcome> => {
    const isRunning = (state.groups.get(group)?.members.size ?? 0) > 0;
    const pulledOffset = isRunning ? offsets.activity({ group, topic, queueId }).pulledOffset : 0;
    const status = statusInQueue(state, { group, topic }, record, pulledOffset);
    const identity = mayHaveCopies(status) && identify(record, topic);
    if (!identity) return { group, ...status };
    const search = { ...identity, fromMs: messageStoredAtMs(record, 0) };
    const waiting = await getOrInsert(waitingByGroup, group, () => readWaiting(store, retryTopic(group)));
    const copies = {
      deadLetters: await findCopies(store, deadLetterTopic(group), search),
      retries: await findCopies(store, retryTopic(group), search),
      waiting: waiting === 'Unknown' ? waiting : waiting.get(`${identity.origin} ${identity.id}`),
    };
    return { group, ...(statusOfCopies(state, group, copies) ?? status) };
  };
  if (groups.length === 0) return places.map(() => []);
  return call.read('Scan', async () => {
    const all: Outcome[][] = [];
    for (const { queueId, queueOffset } of places.slice(0, Math.ceil(MAX_OUTCOMES / groups.length))) {
      const record = await store.reader.findOne(findQueue(store.state, { topic, queueId }), queueOffset);
      const outcomes = [];
      for (const group of record ? groups : []) outcomes.push(await outcomeOf(group, record!.bytes, queueId));
      all.push(outcomes);
    }
    return all;
  });
}

async function findCopies(
  { state, reader }: ShardStore,
  name: string,
  { id, origin, fromMs }: { readonly id: string; readonly origin: string; readonly fromMs: number },
): Promise<Buffer[]> {
  const topic = state.topics.get(name);
  if (!topic || topic.usage.records === topic.usage.timers) return [];
  const copies = [];
  let reads = 0;
  for await (const { bytes } of reader.withKey(topic.id, id, fromMs, Infinity)) {
    const found = readMessage(bytes, 0).topicId === topic.id ? identify(bytes, name) : undefined;
    if (found?.id === id && found.origin === origin) copies.push(bytes);
    if (copies.length === MAX_COPIES || ++reads === MAX_COPY_READS) break;
  }
  return copies;
}

async function readWaiting(store: ShardStore, name: string): Promise<Waiting> {
  const topic = store.state.topics.get(name);
  const waiting: Waiting = new Map();
  if (!topic || !hasLiveTimers(topic)) return waiting;
  if (topic.usage.timers > MAX_WAITING.count || topic.usage.timerBytes > MAX_WAITING.bytes) return 'Unknown';
  const timers = await findLiveTimers(store, topic);
  if (!timers) return 'Unknown';
  for (let at = 0; at < timers.length;) {
    for (const { bytes } of await store.reader.read(takeUpTo(timers.slice(at, at + 1024), READ_BYTES))) {
      const found = identify(bytes, name);
      const dueMs = dueTimeOf(store.state, timers[at++]!);
      if (found)
        waiting.set(`${found.origin} ${found.id}`, { tries: readMessage(bytes, 0).reconsumeTimes, dueMs });
    }
  }
  return waiting;
}
