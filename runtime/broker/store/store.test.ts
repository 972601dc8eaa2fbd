import {
  appendFile,
  cp,
  mkdtemp,
  open,
  readdir,
  readFile,
  rm,
  stat,
  truncate,
  writeFile,
} from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import * as fc from 'fast-check';
import { pino } from 'pino';
import { expect, onTestFinished, test, vi } from 'vitest';
import { SEEDED } from '../../../test/support/any-request.ts';
import { ENVELOPE_BYTES, RecordType } from '../model/record.ts';
import { readMessage, toRecord } from '../model/message-record.ts';
import { openStore as openAnyStore } from './open-store.ts';

const MESSAGES_PER_SEGMENT = 150;
const numbered = (count) => Array.from({ length: count }, (_, index) => `message ${index}`);

async function newFolder() {
  const folder = await mkdtemp(join(tmpdir(), 'sluice-store-'));
  onTestFinished(() => rm(folder, { recursive: true, force: true }));
  return folder;
}

async function openStore(folder, failed = (error) => expect.fail(error)) {
  const listener = {
    appended() {},
    changed() {},
    applied() {},
    wrote() {},
    read() {},
    repaired() {},
    failed,
  };
  const logger = pino({ enabled: false });
  const store = await openAnyStore({ folder, listener, logger, cacheBytes: 0, reserveBytes: 4096 });
  store.repairs.copies = { isComplete: true, async *fetch() {} };
  return Object.assign(store, { [Symbol.asyncDispose]: () => store.close() });
}

async function applyAll({ log, projection }) {
  await log.sync();
  projection.advance(log.end);
  await expect.poll(() => projection.state.appliedOffset, { interval: 2, timeout: 30_000 }).toBe(log.end);
}

function append(store, bodies, firstOffset = 0) {
  return bodies.map((body, at) => {
    const facts = { flag: 0, systemFlag: 0, bornAtMs: 0, reconsumeTimes: 0, bornHost: new Uint8Array(8) };
    const message = { body: Buffer.from(body), properties: '', ...facts };
    const place = { topicId: 0, queueId: 0, queueOffset: firstOffset + at, storedAtMs: 0 };
    if (place.queueOffset % MESSAGES_PER_SEGMENT === MESSAGES_PER_SEGMENT - 1)
      store.log.startSegment({ atMs: 0 });
    const { end } = store.log;
    const record = toRecord({ ...message, ...place }, 'orders');
    store.log.append(RecordType.message, record.length - ENVELOPE_BYTES, (room) => room.set(record));
    return end;
  });
}

async function fill(store, bodies) {
  store.log.startEpoch(1, 'run');
  const settings = { readQueues: 1, writeQueues: 1 };
  store.log.appendText(RecordType.change, JSON.stringify({ kind: 'topic', name: 'orders', settings }));
  const offsets = append(store, bodies);
  await applyAll(store);
  return offsets;
}

async function read(store, from = 0, to = Infinity) {
  const [queue] = store.state.topics.get('orders').queues;
  const bodies = [];
  while (from + bodies.length < Math.min(to, queue.length)) {
    const range = {
      from: from + bodies.length,
      maxCount: Math.min(1000, to - from - bodies.length),
      maxBytes: Infinity,
    };
    for (const { bytes } of await store.reader.readQueue(queue, range))
      bodies.push(readMessage(bytes, 0).body.toString());
  }
  return bodies;
}

async function reopenAndRead(folder) {
  await using store = await openStore(folder);
  await applyAll(store);
  return await read(store);
}

/** Returns a folder as kill -9 leaves it, with records that are flushed but not marked as flushed. */
async function crashedWith(bodies) {
  const [live, copy] = [await newFolder(), await newFolder()];
  await using store = await openStore(live);
  await fill(store, bodies);
  await store.projection.close();
  await cp(live, copy, { recursive: true, filter: (path) => !path.endsWith('lock') });
  return copy;
}

async function closedWith(bodies) {
  const folder = await newFolder();
  await using store = await openStore(folder);
  return { folder, offsets: await fill(store, bodies) };
}

async function segments(folder) {
  return (await readdir(join(folder, 'log'))).map((name) => join(folder, 'log', name));
}

async function overwrite(path, position, text) {
  await using file = await open(path, 'r+');
  await file.write(Buffer.from(text), { position });
}

test('messages in many segments are read back after a crash', async () => {
  const bodies = [...numbered(600), 'x'.repeat(3 * 2 ** 20)];

  expect(await reopenAndRead(await crashedWith(bodies))).toEqual(bodies);
});

test.each([1, 5, 20, 70])('a last record that lacks %d bytes is cut', async (missing) => {
  const folder = await crashedWith(numbered(10));
  const [last] = await segments(folder);
  await truncate(last, (await stat(last)).size - missing);

  expect(await reopenAndRead(folder)).toEqual(numbered(9));
});

test.each([0, 0xff])('bytes of %d after the last record are cut, and the log goes on', async (byte) => {
  const folder = await crashedWith(numbered(10));
  await appendFile((await segments(folder))[0], Buffer.alloc(500, byte));
  {
    await using store = await openStore(folder);
    append(store, ['next'], 10);
  }

  expect(await reopenAndRead(folder)).toEqual([...numbered(10), 'next']);
});

test('damage with sound records after it is named, and nothing changes until the log is written to', async () => {
  const folder = await crashedWith(numbered(10));
  const [path] = await segments(folder);
  const [sound, identity] = [await readFile(path), await readFile(join(folder, 'identity.json'), 'utf8')];
  await overwrite(path, 300, 'rot');
  {
    await using store = await openStore(folder);
    expect(store.damage).toContain(`${path} is damaged at log offset`);
    expect(identity).not.toContain(store.identity.diskId);
  }

  expect((await stat(path)).size).toBe(sound.length);
  await writeFile(path, sound);
  await using restored = await openStore(folder);
  expect(identity).toContain(restored.identity.diskId);
});

test.each(
  [
    { fault: 'is zeros', cause: async (path) => writeFile(path, Buffer.alloc((await stat(path)).size)) },
    { fault: 'has rotted', cause: (path) => overwrite(path, 5000, 'rot') },
  ].flatMap((row) => [0, 1].map((at) => ({ ...row, at }))),
)('segment $at $fault, and is made whole from a peer', async ({ cause, at }) => {
  const [{ folder }, { folder: other }] = [await closedWith(numbered(600)), await closedWith(numbered(600))];
  const path = (await segments(folder))[at];
  const sound = await readFile(path);
  await cause(path);
  await using store = await openStore(folder);
  await using peer = await openStore(other);
  store.repairs.copies.fetch = async function* (offset) {
    yield await peer.log.readRecords(offset, peer.log.end, 2000);
  };
  await applyAll(store);

  await expect
    .poll(async () => (store.tick(), sound.equals(await readFile(path).catch(() => Buffer.of()))), {
      interval: 5,
    })
    .toBe(true);
  expect(await read(store)).toEqual(numbered(600));
});

test('a volume of a later format is refused by its version', async () => {
  const folder = await crashedWith(numbered(1));
  const identity = JSON.parse(await readFile(join(folder, 'identity.json'), 'utf8'));
  await writeFile(join(folder, 'identity.json'), JSON.stringify({ ...identity, format: 99 }));

  await expect(openStore(folder)).rejects.toThrow('format version 99');
});

test.each([true, false])(
  'a message that no peer has is never served, and those around it are (index kept: %s)',
  async (keepsIndex) => {
    const { folder, offsets } = await closedWith(numbered(600));
    await overwrite((await segments(folder))[0], offsets[5], 'rot');
    if (!keepsIndex) await rm(join(folder, 'index'), { recursive: true });
    await using store = await openStore(folder);
    await applyAll(store);

    expect(await read(store, 0, 4)).toEqual(numbered(4));
    await expect(read(store, 4)).rejects.toThrow('sound copy');
    expect(await read(store, 5)).toEqual(numbered(600).slice(5));
    expect(await store.reader.firstStoredFrom(store.state.topics.get('orders').queues[0], 0)).toBe(0);
    expect(store.damage).toContain('no replica has a sound copy');
  },
);

test('whatever bytes of its files change, a store never gives a wrong message', async () => {
  const { folder: sound } = await closedWith(numbered(400));
  const files = (await readdir(sound, { recursive: true })).filter((name) =>
    /\.log|\.index|checkpoint/.test(name),
  );
  const edit = fc.record({
    file: fc.constantFrom(...files),
    at: fc.nat(20_000),
    bytes: fc.option(fc.uint8Array({ minLength: 1 })),
  });
  const check = async (edits) => {
    const folder = await newFolder();
    await cp(sound, folder, { recursive: true, filter: (path) => !path.endsWith('lock') });
    for (const { file, at, bytes } of edits) {
      const path = join(folder, file);
      const place = 12 + (at % Math.max(1, (await stat(path)).size - 12));
      await (bytes ? overwrite(path, place, bytes) : truncate(path, place));
    }
    await using store = await openStore(folder);
    await applyAll(store);
    for (let from = 0; from < (store.state.topics.get('orders')?.queues[0].length ?? 0); from += 7)
      expect(await read(store, from, from + 1).catch(String)).toSatisfy(
        (found) => found[0] === `message ${from}` || /damaged|missing/.test(found),
      );
  };
  await fc.assert(fc.asyncProperty(fc.array(edit, { minLength: 1, maxLength: 3 }), check), {
    ...SEEDED,
    numRuns: 100,
  });
});

test.each([
  { fault: 'checkpoint is lost', cause: (folder) => rm(join(folder, 'checkpoint')) },
  { fault: 'checkpoint is damaged', cause: (folder) => overwrite(join(folder, 'checkpoint'), 40, 'rot') },
  { fault: 'checkpoint is empty', cause: (folder) => writeFile(join(folder, 'checkpoint'), '') },
  { fault: 'index is lost', cause: (folder) => rm(join(folder, 'index'), { recursive: true }) },
  {
    fault: 'index is damaged',
    cause: async (folder) =>
      overwrite(join(folder, 'index', (await readdir(join(folder, 'index')))[0]), 500, 'rot'),
  },
])('the state is rebuilt from the log when the $fault', async ({ cause }) => {
  const { folder } = await closedWith(numbered(600));
  await cause(folder);

  expect(await reopenAndRead(folder)).toEqual(numbered(600));
});

test('a cut across segments lasts, and what was applied past it is undone', async () => {
  const { folder, offsets } = await closedWith(numbered(600));
  {
    await using store = await openStore(folder);
    store.truncate(offsets[100]);
    store.log.startEpoch(2, 'other');
    append(store, ['instead'], 100);
    await applyAll(store);
    expect(await read(store)).toEqual([...numbered(100), 'instead']);
  }

  expect(await reopenAndRead(folder)).toEqual([...numbered(100), 'instead']);
});

test('a disk keeps its identity until its log vanishes', async () => {
  const { folder } = await closedWith(numbered(1));
  const diskId = async () => {
    await using store = await openStore(folder);
    return store.identity.diskId;
  };
  const first = await diskId();

  expect(await diskId()).toBe(first);
  await rm(join(folder, 'log'), { recursive: true });
  expect(await diskId()).not.toBe(first);
});

test('a disk that has lost the end of its log is a new disk, but one that cut it is not', async () => {
  const { folder, offsets } = await closedWith(numbered(600));
  const reopen = async (change?) => {
    await using store = await openStore(folder);
    change?.(store);
    return store.identity.diskId;
  };
  const first = await reopen((store) => store.truncate(offsets[400]));

  expect(await reopen()).toBe(first);
  await rm((await segments(folder)).at(-1));
  expect(await reopen()).not.toBe(first);
});

test('two stores cannot share a folder', async () => {
  const folder = await newFolder();
  await using _ = await openStore(folder);

  await expect(openStore(folder)).rejects.toThrow('in use by another running broker');
});

test('after a failed flush nothing more is durable, and the next start writes those bytes again', async () => {
  const { folder } = await closedWith(numbered(1));
  await using probe = await open(folder);
  const { writev } = Object.getPrototypeOf(probe);
  const write = vi.spyOn(Object.getPrototypeOf(probe), 'writev');
  onTestFinished(() => vi.restoreAllMocks());
  const [failure, copy] = [Promise.withResolvers(), await newFolder()];
  const store = await openStore(folder, failure.resolve);
  const { durableEnd } = store.log;
  // The write is its own flush, and leaves its bytes in the page cache when that fails.
  write.mockClear().mockImplementationOnce(async function (...values) {
    await writev.apply(this, values);
    throw new Error('EIO');
  });

  append(store, ['unsure'], 1);
  await failure.promise;
  append(store, ['later'], 2);
  await cp(folder, copy, { recursive: true, filter: (path) => !path.endsWith('lock') });

  expect([store.log.durableEnd, write.mock.calls.length]).toEqual([durableEnd, 1]);
  write.mockClear();
  expect(await reopenAndRead(copy)).toEqual(['message 0', 'unsure']);
  expect(write.mock.calls.some(([pieces]) => Buffer.concat(pieces).includes('unsure'))).toBe(true);
  await store.release();
});
