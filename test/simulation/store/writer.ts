// A master that appends random things through the real journal, and notes each in the model.
import { LogJournal } from '../../../runtime/broker/master/log-journal.ts';
import type { Deferral } from '../../../runtime/broker/model/message-record.ts';
import { joinProperties, Property } from '../../../runtime/broker/model/properties.ts';
import { RecordType } from '../../../runtime/broker/model/record.ts';
import { withQueues } from '../../../runtime/broker/model/topic-settings.ts';
import type { Store } from '../../../runtime/broker/store/store.ts';
import type { Entry, Message, Queue } from './model.ts';
import type { World } from './world.ts';

const MAX_TOPICS = 4;

export function keyOf(serial: number) {
  return `key${serial % 23}`;
}

/** Appends through `append`, and adds what that wrote to the model. */
export function note({ model }: World, { log }: Store, append: () => Entry['apply'] | void) {
  const from = log.end;
  const apply = append() ?? (() => undefined);
  const bytes = Buffer.concat(log.cached(from, log.end)!);
  if (bytes.length > 0) model.add({ epoch: log.epochs.at(-1)!.epoch, end: log.end, bytes, apply });
}

export class Writer {
  readonly #world: World;
  readonly #store: Store;
  readonly #wallMs: () => number;
  #journal!: LogJournal;

  /** The store must have applied its whole log. */
  constructor(world: World, store: Store, wallMs: () => number) {
    this.#world = world;
    this.#store = store;
    this.#wallMs = wallMs;
    const settings = () => ({ shards: [], auth: { users: [] }, storage: { sizeBytes: world.mix.sizeBytes } });
    const parts = { store, clock: { wallMs }, memory: { state: 2 ** 24 }, settings };
    this.#note(() => void (this.#journal = new LogJournal(parts as never)));
  }

  act() {
    const { random, mix, model } = this.#world;
    const { contents } = model;
    // The first queue of the shard is often left alone, so that little survives of many files.
    const [queue, later] = [random.pick(contents.queues), random.pick(contents.queues.slice(1))];
    const deed = queue ? random.pick(mix.deeds) : 'addTopic';
    const hasRoom = !this.#journal.findNoRoom('send', mix.maxBodyBytes);
    const deeds = {
      send: () => hasRoom && this.#enqueue(RecordType.message, queue),
      timer: () => hasRoom && this.#addTimer(queue),
      prepare: () => hasRoom && this.#prepare(queue),
      expire: () => this.#expire(later && random.chance(0.97) ? later : queue),
      addTopic: () => contents.topics.size < MAX_TOPICS && this.#addTopic(),
      deleteTopic: () => random.chance(0.1) && this.#deleteTopic(queue.topicId),
      endTimer: () => this.#endTimer(hasRoom),
      endTransaction: () => this.#endTransaction(random.pick([...contents.prepared.values()]), hasRoom),
      snapshot: () => random.chance(0.2) && this.snapshot(),
    };
    deeds[deed]();
  }

  snapshot() {
    this.#note(() => this.#journal.snapshot());
  }

  /** Leaves nothing live. Every timer must be due. */
  endEverything() {
    const { contents } = this.#world.model;
    while (contents.timers.size > 0) this.#endTimer(false);
    for (const prepared of contents.prepared.values()) this.#endTransaction(prepared, false);
    for (const queue of contents.queues) this.#expire(queue, queue.messages.length);
  }

  #addTopic() {
    const { random, mix } = this.#world;
    const [name, length] = [`topic${this.#world.nextSerial()}`, 1 + random.below(mix.maxQueues)];
    this.#note(() => {
      this.#journal.record({ kind: 'topic', name, settings: withQueues(length) });
      const topicId = this.#journal.state.topics.get(name)!.id;
      const newQueue = (_: unknown, queueId: number) => ({ topicId, queueId, first: 0, messages: [] });
      return ({ topics }) => topics.set(topicId, { name, queues: Array.from({ length }, newQueue) });
    });
  }

  #deleteTopic(topicId: number) {
    const { name } = this.#world.model.contents.topics.get(topicId)!;
    this.#note(() => {
      this.#journal.record({ kind: 'topicDeleted', name });
      return ({ topics }) => topics.delete(topicId);
    });
  }

  #enqueue(type: RecordType, queue: Queue, deferral?: Deferral) {
    this.#note(() => {
      const message = this.#append(type, queue, deferral);
      return (contents) => {
        contents.queue(queue.topicId, queue.queueId)!.messages.push(message);
        contents.timers.delete(deferral?.id ?? -1);
        contents.prepared.delete(deferral?.id ?? -1);
      };
    });
  }

  #expire({ topicId, queueId, first, messages }: Queue, wanted?: number) {
    const { random } = this.#world;
    const end = wanted ?? random.pick([messages.length, first + random.below(messages.length - first + 1)]);
    const gone = messages.slice(first, end);
    if (gone.length === 0) return;
    const bytes = gone.reduce((sum, { size }) => sum + size, 0);
    const range = { start: gone[0]!.offset, end: gone.at(-1)!.offset + gone.at(-1)!.size };
    this.#note(() => {
      this.#journal.record({ kind: 'expired', topicId, queues: [[queueId, end, bytes]], range });
      return (contents) => (contents.queue(topicId, queueId)!.first = end);
    });
  }

  #addTimer(queue: Queue) {
    const dueMs = this.#wallMs() + this.#world.random.pick([1, 50, 1000, 20_000]);
    this.#note(() => {
      const timer = { ...this.#append(RecordType.timer, queue, { dueMs }), dueMs };
      return ({ timers }) => timers.set(timer.offset, timer);
    });
  }

  #endTimer(mayDeliver: boolean) {
    const { contents } = this.#world.model;
    const [timer] = contents.timersInOrder;
    if (!timer || timer.dueMs >= this.#wallMs()) return;
    const deferral = { id: timer.offset, dueMs: timer.dueMs };
    const queue = contents.queue(timer.topicId, 0);
    if (queue && mayDeliver) return this.#enqueue(RecordType.released, queue, deferral);
    this.#note(() => {
      this.#journal.record({ kind: 'timerDropped', ...deferral });
      return ({ timers }) => timers.delete(timer.offset);
    });
  }

  #prepare(queue: Queue) {
    this.#note(() => {
      const message = this.#append(RecordType.prepared, queue, {});
      return ({ prepared }) => prepared.set(message.offset, message);
    });
  }

  #endTransaction(message: Message | undefined, mayCommit: boolean) {
    if (!message) return;
    const { model, random } = this.#world;
    const queue = model.contents.queue(message.topicId, 0);
    if (queue && mayCommit && random.chance(0.7))
      return this.#enqueue(RecordType.committed, queue, { id: message.offset, dueMs: 0 });
    this.#note(() => {
      this.#journal.record({ kind: 'rolledBack', id: message.offset });
      return ({ prepared }) => prepared.delete(message.offset);
    });
  }

  #append(type: RecordType, { topicId, queueId }: Queue, deferral?: Partial<Deferral>): Message {
    const { random, mix } = this.#world;
    const serial = this.#world.nextSerial();
    const message = {
      flag: serial,
      body: Buffer.alloc(random.below(mix.maxBodyBytes), serial),
      properties: joinProperties([[Property.keys, keyOf(serial)]]),
      systemFlag: 0,
      bornAtMs: 0,
      bornHost: new Uint8Array(8),
      reconsumeTimes: 0,
    };
    const queue = this.#journal.state.topicsById.get(topicId)!.queues[queueId]!;
    return { serial, topicId, ...this.#journal.append(type, message, queue, this.#wallMs(), deferral) };
  }

  #note(append: () => Entry['apply'] | void) {
    note(this.#world, this.#store, append);
  }
}
