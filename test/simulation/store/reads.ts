// Reads the store in every way that a master does, and compares what it gets with the model.
import { readMessage } from '../../../runtime/broker/model/message-record.ts';
import type { LoggedRecord } from '../../../runtime/broker/model/record.ts';
import type { Store } from '../../../runtime/broker/store/store.ts';
import { Broken } from '../broken.ts';
import type { Contents, Message, Queue } from './model.ts';
import type { World } from './world.ts';
import { keyOf } from './writer.ts';

/** The store must have applied its whole log, and nothing may be appended meanwhile. */
export async function readEverything(store: Store, contents: Contents) {
  const { state, reader } = store;
  const bytesOf = ({ first, messages }: Queue) => messages.slice(first).reduce((sum, it) => sum + it.size, 0);
  const found = [...state.topicsById.values()].flatMap(({ queues }) => queues);
  compare(
    'the queues',
    found.map(({ first, length, bytes }) => [first, length, bytes]),
    contents.queues.map((queue) => [queue.first, queue.messages.length, bytesOf(queue)]),
  );
  for (const queue of contents.queues)
    for (let from = queue.first; from < queue.messages.length;)
      from += await readQueue(store, queue, from, 50);
  const isOfTopic = ({ topicId }: { topicId: number }) => contents.topics.has(topicId);
  const timers = contents.timersInOrder.filter(isOfTopic);
  const pending = await reader.earliestTimers(state.lastTimer, Infinity);
  compare('the timers', pending.filter(isOfTopic).map(toOffset), timers.map(toOffset));
  for (const message of [...timers, ...contents.prepared.values().filter(isOfTopic)])
    checkRecord((await reader.read([message]))[0], message);
}

/** Makes one read while the store is written to. A message that dies meanwhile need not be found. */
export async function readSomething({ model, random, counts }: World, store: Store) {
  const { contents } = model;
  const { state, reader } = store;
  const queue = random.pick(contents.queues);
  const from = queue && queue.first + random.below(queue.messages.length - queue.first);
  const isApplied = (message: Message | undefined) => message && message.offset < state.appliedOffset;
  if (!queue || !isApplied(queue.messages[from])) return;
  const message = queue.messages[from]!;
  const isLive = () => contents.topics.has(queue.topicId) && queue.first <= from;
  const way = random.pick(['queue', 'queue', 'offset', 'key', 'deferred', 'timers'] as const);
  counts.reads++;
  if (way === 'queue') return readQueue(store, queue, from, 1 + random.below(40), isLive);
  if (way === 'timers') {
    const before = contents.timersInOrder.filter(isApplied);
    const found = new Set((await reader.earliestTimers(state.lastTimer, Infinity)).map(toOffset));
    const isPending = ({ offset, topicId }: Message) =>
      contents.timers.has(offset) && contents.topics.has(topicId);
    return compare(
      'the missing timers',
      before.filter((it) => isPending(it) && !found.has(it.offset)),
      [],
    );
  }
  if (way === 'deferred')
    return readDeferred(
      store,
      contents,
      random.pick([...contents.timers.values(), ...contents.prepared.values()].filter(isApplied)),
    );
  const records =
    way === 'key'
      ? await Array.fromAsync(reader.withKey(queue.topicId, keyOf(message.serial), 0, Infinity))
      : [await reader.messageAt(message.offset)];
  if (isLive())
    checkRecord(
      records.find((record) => record?.offset === message.offset),
      message,
    );
}

async function readDeferred({ reader }: Store, contents: Contents, message: Message | undefined) {
  if (!message) return;
  const { offset, topicId } = message;
  const isLive = () =>
    contents.topics.has(topicId) && (contents.timers.has(offset) || contents.prepared.has(offset));
  try {
    checkRecord((await reader.read([message]))[0], message);
  } catch (error) {
    if (isLive()) throw error;
  }
}

async function readQueue(store: Store, queue: Queue, from: number, maxCount: number, isLive = () => true) {
  const stored = store.state.topicsById.get(queue.topicId)!.queues[queue.queueId]!;
  const records = await store.reader.readQueue(stored, { from, maxCount, maxBytes: 64 * 1024 });
  if (records.length === 0 && isLive()) checkRecord(undefined, queue.messages[from]!);
  for (const [at, record] of records.entries()) checkRecord(record, queue.messages[from + at]!);
  return records.length;
}

function checkRecord(record: LoggedRecord | undefined, message: Message) {
  if (!record) throw new Broken('lost', `the store does not find ${JSON.stringify(message)}`);
  const { flag, body } = readMessage(record.bytes, 0);
  const isBodyRight = Buffer.alloc(body.length, flag).equals(body);
  compare(
    'a message',
    [flag, record.offset, record.bytes.length, isBodyRight],
    [message.serial, message.offset, message.size, true],
  );
}

function compare(what: string, found: unknown, expected: unknown) {
  const [is, shouldBe] = [JSON.stringify(found), JSON.stringify(expected)];
  if (is !== shouldBe) throw new Broken('wrong read', `${what}: ${is} instead of ${shouldBe}`);
}

function toOffset({ offset }: { offset: number }) {
  return offset;
}
