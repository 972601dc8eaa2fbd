// A real store in a folder, written to by the real journal of a master that has no replicas.
import { mkdtemp, readdir, rm, stat } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pino } from 'pino';
import { expect, onTestFinished } from 'vitest';
import { LogJournal } from '../../runtime/broker/master/log-journal.ts';
import { readMessage } from '../../runtime/broker/model/message-record.ts';
import { RecordType } from '../../runtime/broker/model/record.ts';
import { withQueues } from '../../runtime/broker/model/topic-settings.ts';
import { openStore } from '../../runtime/broker/store/open-store.ts';
import { messageWith } from './memory-journal.ts';

export async function newFolder() {
  const folder = await mkdtemp(join(tmpdir(), 'sluice-store-'));
  onTestFinished(() => rm(folder, { recursive: true, force: true }));
  return folder;
}

export async function folderBytes(folder: string) {
  const names = await readdir(folder, { recursive: true });
  const found = await Promise.all(names.map((name) => stat(join(folder, name))));
  return found.reduce((sum, it) => sum + (it.isFile() ? it.size : 0), 0);
}

/** Opens a store that logs nothing of its own, as a follower's. */
export async function openReplica(folder: string, sizeBytes = 4 * 2 ** 20, cacheBytes = 0) {
  const repairs: string[] = [];
  const listener = {
    appended() {},
    changed() {},
    applied() {},
    wrote() {},
    read() {},
    repaired: (kind) => repairs.push(kind),
    failed: (error) => expect.fail(error.stack),
  };
  const logger = pino({ enabled: false });
  const store = await openStore({ folder, listener, logger, cacheBytes, reserveBytes: 4096 });
  store.sizeBytes = sizeBytes;
  store.repairs.copies = { isComplete: true, async *fetch() {} };
  const apply = async () => {
    await store.log.sync();
    store.advance(store.log.end);
    await expect.poll(() => store.state.appliedOffset, { interval: 2, timeout: 30_000 }).toBe(store.log.end);
  };
  const queueOf = (topic: string, queueId = 0) => store.state.topics.get(topic)!.queues[queueId]!;

  return {
    folder,
    store,
    repairs,
    apply,
    queueOf,

    async bodies(topic: string, queueId = 0) {
      const queue = queueOf(topic, queueId);
      const bodies: string[] = [];
      while (queue.first + bodies.length < queue.length) {
        const range = { from: queue.first + bodies.length, maxCount: 100, maxBytes: Infinity };
        for (const { bytes } of await store.reader.readQueue(queue, range))
          bodies.push(String(readMessage(bytes, 0).body));
      }
      return bodies;
    },

    [Symbol.asyncDispose]: () => store.close(),
  };
}

export async function openShard(folder: string, sizeBytes = 4 * 2 ** 20) {
  const replica = await openReplica(folder, sizeBytes);
  const { store, apply } = replica;
  store.log.startEpoch((store.log.epochs.at(-1)?.epoch ?? 0) + 1, 'run');
  await apply();
  const journal = new LogJournal({
    store,
    clock: { wallMs: Date.now },
    memory: { state: 2 ** 24 },
    settings: () => ({ shards: [], auth: { users: [] }, storage: { sizeBytes } }),
  } as never);
  const appendedQueue = (topic: string, queueId = 0) => journal.state.topics.get(topic)!.queues[queueId]!;

  return {
    ...replica,
    journal,
    appendedQueue,
    addTopic: (name: string, queues = 1) =>
      journal.record({ kind: 'topic', name, settings: withQueues(queues) }),
    send: (topic: string, queueId: number, body: string, properties = {}) =>
      journal.append(
        RecordType.message,
        messageWith(body, properties),
        appendedQueue(topic, queueId),
        Date.now(),
      ).offset,

    expire(topic: string, queueId: number, first: number) {
      const range = { start: 0, end: store.log.end };
      journal.record({
        kind: 'expired',
        topicId: appendedQueue(topic).topicId,
        queues: [[queueId, first, 0]],
        range,
      });
    },

    /** Has the store free all that it would on a volume that is nearly full. */
    async reclaim() {
      journal.snapshot();
      await apply();
      store.sizeBytes = 1;
      store.reclaim(store.log.end);
      await store.reclaimer.run();
      store.sizeBytes = sizeBytes;
    },
  };
}
