import { cp, mkdir, readFile, rm, truncate, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { messageWith } from '../../../test/support/memory-journal.ts';
import {
  COUNT,
  KEPT,
  backfill,
  connect,
  filesOf,
  fill,
  follow,
  freeBulk,
  passTime,
  rot,
  twoFolders,
} from '../../../test/support/stored-peers.ts';
import { newFolder, openReplica, openShard } from '../../../test/support/stored-shard.ts';
import { RecordType } from '../model/record.ts';
import { HEADER_BYTES, segmentName } from '../storage/log-files.ts';
import { OpenFiles } from '../storage/open-files.ts';
import { headerOf } from '../storage/segment-header.ts';
import { NO_ROOM } from '../storage/volume.ts';

test('an empty follower gets every live message, timer and transaction of a log that is rewritten', async () => {
  await using master = await openShard(await newFolder());
  master.addTopic('later');
  const defer = (type) =>
    master.journal.append(type, messageWith('deferred'), master.appendedQueue('later'), 0, { dueMs: 9e12 });
  const extents = [defer(RecordType.timer), defer(RecordType.prepared)];
  await fill(master);
  await freeBulk(master);
  await using follower = await openReplica(await newFolder());

  await follow(follower, master);

  expect(follower.store.log).toMatchObject({ defect: 'Incomplete', awaitsBackfill: true });
  await expect(follower.bodies('kept')).rejects.toMatchObject({ isLost: false });
  await expect(follower.store.reader.earliestTimers({ id: 0, dueMs: 0 }, 9)).rejects.toThrow(
    'a timer may be',
  );

  connect(follower, [master]);
  await backfill(follower);

  expect(await follower.bodies('kept')).toEqual(KEPT);
  expect(await follower.store.reader.earliestTimers({ id: 0, dueMs: 0 }, 9)).toMatchObject([extents[0]]);
  expect(await follower.store.reader.read([extents[1]])).toEqual(
    await master.store.reader.read([extents[1]]),
  );
  expect(follower.store.usedBytes).toBeLessThan(1.1 * master.store.usedBytes);
  expect(follower.repairs).toEqual([]);
});

test('a follower that was away copies only what it has missed', async () => {
  await using master = await openShard(await newFolder());
  await using follower = await openReplica(await newFolder());
  await fill(master, 0, 300);
  await follow(follower, master);
  const had = follower.store.catalog.open.start;
  await fill(master, 300);
  await freeBulk(master);
  const read = vi.spyOn(master.store.pages, 'read');

  await follow(follower, master);
  connect(follower, [master]);
  await backfill(follower);

  expect(await follower.bodies('kept')).toEqual(KEPT);
  expect(had).toBeGreaterThan(200_000);
  expect(read.mock.calls[0][0].start).toBe(had);
});

test('until its skip ends, a follower says where it was before, through a crash too', async () => {
  await using master = await openShard(await newFolder());
  await using follower = await openReplica(await newFolder());
  await fill(master, 0, 200);
  await follow(follower, master);
  const before = { lastEpoch: 1, endOffset: follower.store.log.end };
  await fill(master, 200);
  await freeBulk(master);
  await follow(follower, master);
  const folder = await newFolder();
  await follower.store.projection.close();
  await cp(follower.folder, folder, { recursive: true, filter: (path) => !path.endsWith('lock') });

  await using restarted = await openReplica(folder);

  expect(restarted.store.identity.diskId).toBe(follower.store.identity.diskId);
  expect(restarted.store.log).toMatchObject({
    skippedFrom: before,
    defect: 'Incomplete',
    end: master.store.log.end,
  });
  expect(await follow(restarted, master)).toMatchObject({ restarts: false });
  connect(restarted, [master]);
  await backfill(restarted);
  restarted.store.endSkip();
  await expect.poll(() => restarted.store.log.defect).toBeUndefined();
  expect(await restarted.bodies('kept')).toEqual(KEPT);
  expect(await readFile(join(folder, 'identity.json'), 'utf8')).not.toContain('skip');
});

test('a copy begins again when its source is rewritten between two pages', async () => {
  await using master = await openShard(await newFolder(), 2 ** 30);
  await fill(master);
  for (let count = 0; count < 30; count++) master.send('bulk', 0, 'x'.repeat(100_000));
  master.journal.snapshot();
  await master.apply();
  await using follower = await openReplica(await newFolder());
  follower.store.skip({
    start: master.store.log.snapshotStarts[0],
    keptEnd: 0,
    epochs: master.store.log.epochs,
  });
  await follow(follower, master);
  const outcomes = [];
  follower.store.backfiller.peers = () => [
    async (request) => {
      if (outcomes.length === 1) await freeBulk(master);
      const page = await master.store.pages.read(request);
      outcomes.push(page.outcome);
      return page;
    },
  ];

  await backfill(follower);

  expect(outcomes).toEqual(['whole', 'changed', 'whole']);
  expect(await follower.bodies('kept')).toEqual(KEPT);
});

test.each(
  [
    { fault: 'lost', cause: (path) => rm(path), isRewritten: false },
    { fault: 'lost', cause: (path) => rm(path), isRewritten: true },
    { fault: 'cut short', cause: (path) => truncate(path, 5000), isRewritten: false },
  ].flatMap((row) => [0, 1].map((at) => ({ ...row, at }))),
)(
  'file $at is $fault, and is copied from a peer (rewritten: $isRewritten)',
  async ({ cause, at, isRewritten }) => {
    const [folder, other] = await twoFolders({ isRewritten });
    await cause((await filesOf({ folder }))[at]);
    await using member = await openReplica(folder);
    await using peer = await openReplica(other);
    await member.apply();
    expect(member.store.log.defect).toBe('MissingStart');

    connect(member, [peer]);
    await backfill(member);

    expect(await member.bodies('kept')).toEqual(KEPT);
    expect([member.store.log.defect, member.store.damage]).toEqual([undefined, undefined]);
    expect(member.repairs).toContain('range');
  },
);

test.each([
  ['some time has passed', () => passTime(1000)],
  ['there is more room', (volume) => volume.freeBytes++],
])('a copy that has found no room is tried again only once %s', async (_, change) => {
  const [folder, other] = await twoFolders({ isRewritten: false });
  await rm((await filesOf({ folder }))[0]);
  await using member = await openReplica(folder);
  await using peer = await openReplica(other);
  await member.apply();
  connect(member, [peer]);
  const { backfiller, volume } = member.store;
  passTime(0);
  const write = vi.spyOn(volume, 'ifRoom').mockResolvedValueOnce(NO_ROOM);

  await backfiller.run();
  await backfiller.run();
  expect([write.mock.calls.length, backfiller.lacksRoom]).toEqual([1, true]);

  change(volume);
  await backfiller.run();
  expect([await member.bodies('kept'), backfiller.lacksRoom]).toEqual([KEPT, false]);
});

test('a file that no member has stops only its queues, and is given up after a day', async () => {
  const [folder] = await twoFolders({ isRewritten: false });
  await rm((await filesOf({ folder }))[1]);
  await using member = await openReplica(folder);
  await member.apply();
  connect(member, [], { isComplete: false });
  await member.store.backfiller.run();
  await expect(member.bodies('kept')).rejects.toMatchObject({ isLost: false });

  connect(member, []);
  await member.store.backfiller.run();

  await expect(member.bodies('kept')).rejects.toMatchObject({ isLost: true });
  expect(await member.bodies('other')).toEqual(['bystander']);
  expect(await member.store.reader.earliestTimers({ id: 0, dueMs: 0 }, 9)).toEqual([]);
  expect(member.store.log.defect).toBeUndefined();
  expect(member.store.damage).toMatch(
    /^messages are missing between log offsets \d+ and \d+, and no replica has/,
  );
  expect(member.repairs).toEqual(['loss']);

  passTime(25 * 3_600_000);
  await member.store.backfiller.run();

  expect(member.store.damage).toBeUndefined();
});

test.each([false, true])(
  'a message that was damaged at the source is copied later from a peer that has it (rewritten: %s)',
  async (isRewritten) => {
    const [folder, other] = await twoFolders({ isRewritten });
    await rot({ folder }, 'kept 7 ');
    await using master = await openShard(folder);
    await using away = await openReplica(other);
    await using follower = await openReplica(await newFolder());
    connect(master, [], { isComplete: false });
    const { log } = master.store;
    follower.store.skip({ start: log.snapshotStarts.at(-1), keptEnd: 0, epochs: log.epochs.slice(0, 1) });
    await follow(follower, master);
    connect(follower, [master], { isComplete: false });

    await backfill(follower);

    await expect(follower.bodies('kept')).rejects.toMatchObject({ isLost: false });
    expect(await follower.bodies('other')).toEqual(['bystander']);
    expect(follower.store.damage).toContain('no replica with a sound copy is in reach');

    connect(follower, [master, away]);
    await follower.store.backfiller.run();

    expect(await follower.bodies('kept')).toEqual(KEPT);
    expect(follower.store.damage).toBeUndefined();
  },
);

test('a source mends a rewritten file before it gives it away', async () => {
  const [folder, other] = await twoFolders({ isRewritten: true });
  await rot({ folder }, 'kept 7 ');
  await using master = await openShard(folder);
  await using peer = await openReplica(other);
  await using follower = await openReplica(await newFolder());
  connect(master, [peer]);
  connect(follower, [master]);

  await follow(follower, master);
  await backfill(follower);

  expect(await follower.bodies('kept')).toEqual(KEPT);
  expect(master.repairs).toEqual(['record']);
});

test('a rewritten file that is damaged and has no index is replaced by a copy', async () => {
  const [folder, other] = await twoFolders({ isRewritten: true });
  await rot({ folder }, 'kept 7 ');
  await rm(join(folder, 'index'), { recursive: true });
  await using member = await openReplica(folder);
  await using peer = await openReplica(other);
  await member.apply();
  connect(member, [peer]);
  await expect(member.bodies('kept')).rejects.toMatchObject({ isLost: false });

  await member.store.backfiller.run();

  expect(await member.bodies('kept')).toEqual(KEPT);
});

test('no timer is listed while the index that the search itself has rebuilt lacks one', async () => {
  const folder = await newFolder();
  {
    await using shard = await openShard(folder);
    shard.addTopic('later');
    shard.journal.append(RecordType.timer, messageWith('deferred'), shard.appendedQueue('later'), 0, {
      dueMs: 9e12,
    });
    await fill(shard);
    await freeBulk(shard);
  }
  await rot({ folder }, 'deferred');
  await rm(join(folder, 'index'), { recursive: true });
  await using member = await openReplica(folder);

  const search = member.store.reader.earliestTimers({ id: 0, dueMs: 0 }, 9);

  await expect(search).rejects.toThrow('a timer may be');
});

test.each([
  { part: 'fraction', change: 0.25 },
  { part: 'low bits', change: 1 },
  { part: 'high bits', change: 2 ** 32 },
])(
  "a rewritten file is replaced by a copy after rot in the $part of a frame's offset",
  async ({ change }) => {
    const [folder, other] = await twoFolders({ isRewritten: true });
    const [path] = await filesOf({ folder });
    const bytes = await readFile(path);
    bytes.writeDoubleBE(bytes.readDoubleBE(HEADER_BYTES) + change, HEADER_BYTES);
    await writeFile(path, bytes);
    await using member = await openReplica(folder);
    await using peer = await openReplica(other);
    await member.apply();
    connect(member, [peer]);
    await expect(member.bodies('kept')).rejects.toMatchObject({ isLost: false });

    await member.store.backfiller.run();

    expect(await member.bodies('kept')).toEqual(KEPT);
    expect(member.store.damage).toBeUndefined();
  },
);

test('the reclaimer goes on when a copy takes the place of the file that it measures', async () => {
  const [folder, other] = await twoFolders({ isRewritten: true });
  await using member = await openReplica(folder);
  await using peer = await openReplica(other);
  const { store } = member;
  await member.apply();
  connect(member, [peer]);
  const [first] = store.catalog.files;
  await store.gaps.markIncomplete(first);
  const use = store.indexes.use.bind(store.indexes);
  vi.spyOn(store.indexes, 'use').mockImplementationOnce((file, read) =>
    store.backfiller.run().then(() => use(file, read)),
  );
  store.reclaimer.replicatedOffset = store.log.end;

  await store.reclaimer.run();

  expect(store.catalog.has(first)).toBe(false);
  expect(await member.bodies('kept')).toEqual(KEPT);
});

test('the last copy of a skip is no repair, even if the skip ends before its file is tidied up', async () => {
  await using master = await openShard(await newFolder(), 2 ** 30);
  await fill(master);
  await freeBulk(master);
  await using follower = await openReplica(await newFolder());
  const { store } = follower;
  await follow(follower, master);
  connect(follower, [master]);
  vi.spyOn(store.indexes, 'sweep').mockImplementation(async () => {
    if (!store.log.awaitsBackfill) store.giveUpSkip();
  });

  await backfill(follower);

  expect(store.log.skippedFrom).toBeUndefined();
  expect(follower.repairs).toEqual([]);
});

test('a damaged message that a peer may have does not keep the other files from being rewritten', async () => {
  const [folder] = await twoFolders({ isRewritten: false });
  await rot({ folder }, 'kept 7 ');
  await using shard = await openShard(folder);
  const { store } = shard;
  connect(shard, [], { isComplete: false });
  // The damaged file has the most to gain.
  shard.expire('kept', 0, 7);
  shard.expire('bulk', 0, COUNT);
  shard.journal.snapshot();
  await shard.apply();
  store.reclaim(store.log.end);
  await store.reclaimer.run();

  passTime(10_000);
  for (let runs = 0; runs < 2; runs++) await store.reclaimer.run();

  const kinds = store.catalog.files.map(({ kind }) => kind);
  expect(kinds.lastIndexOf('log')).toBe(0);
  expect(kinds).toContain('sorted');
});

async function loggedWithoutSnapshot() {
  await using master = await openShard(await newFolder(), 2 ** 30);
  await fill(master);
  return master.folder;
}

test('a body that has rotted after the last snapshot stops its queue, but neither the start nor a follower', async () => {
  const folder = await loggedWithoutSnapshot();
  await rot({ folder }, 'kept 7 ');

  await using master = await openShard(folder, 2 ** 30);
  await using follower = await openReplica(await newFolder());
  await follow(follower, master);

  for (const member of [master, follower]) {
    await expect(member.bodies('kept')).rejects.toThrow('no replica has a sound copy');
    expect(await member.bodies('other')).toEqual(['bystander']);
  }
  expect(master.repairs).toEqual([]);
});

test('a follower that has a rotten body in memory does not deliver it, and takes a sound copy', async () => {
  const folder = await loggedWithoutSnapshot();
  const other = await newFolder();
  await cp(folder, other, { recursive: true });
  await rot({ folder }, 'kept 7 ');
  await using master = await openShard(folder, 2 ** 30);
  await using peer = await openReplica(other);
  await using follower = await openReplica(await newFolder(), 2 ** 30, 2 ** 24);
  await follow(follower, master);
  await expect(follower.bodies('kept')).rejects.toThrow('no replica has a sound copy');

  connect(follower, [peer]);
  passTime(10_000);

  expect(await follower.bodies('kept')).toEqual(KEPT);
  expect(follower.repairs).toEqual(['record']);
});

test('a skip deletes a first segment that a crash has left empty', async () => {
  await using master = await openShard(await newFolder());
  await fill(master);
  await freeBulk(master);
  const folder = await newFolder();
  const path = join(folder, 'log', segmentName(0));
  await mkdir(join(folder, 'log'));
  await writeFile(path, headerOf(1));
  await using follower = await openReplica(folder);

  await follow(follower, master);

  expect(await filesOf(follower)).not.toContain(path);
});

test('a follower skips past a record whose head has rotted', async () => {
  await using master = await openShard(await newFolder(), 2 ** 30);
  await fill(master);
  for (let count = 0; count < 3; count++) master.send('bulk', 0, 'x'.repeat(1_000_000));
  await master.apply();
  await rot(master, 'kept 7 ', 30);
  await using follower = await openReplica(await newFolder());
  await expect(follow(follower, master)).rejects.toThrow('no replica has a sound copy');
  expect(master.store.log.unreadableOffset).toBe(follower.store.log.end);

  master.journal.snapshot();
  await master.apply();
  await follow(follower, master);
  connect(follower, [master]);
  await backfill(follower);

  const { reader } = follower.store;
  expect(await follower.bodies('other')).toEqual(['bystander']);
  expect(
    (await reader.readQueue(follower.queueOf('kept'), { from: 8, maxCount: COUNT, maxBytes: Infinity }))
      .length,
  ).toBe(COUNT - 8);
});

test.each([
  { rest: 'copied', isCopied: true },
  { rest: 'still missing', isCopied: false },
])('a restart after a skip repairs nothing, with the rest $rest', async ({ isCopied }) => {
  await using master = await openShard(await newFolder());
  const folder = await newFolder();
  await fill(master, 0, 200);
  {
    await using follower = await openReplica(folder);
    await follow(follower, master);
    await fill(master, 200);
    await freeBulk(master);
    await follow(follower, master);
    connect(follower, isCopied ? [master] : []);
    await backfill(follower);
    follower.store.endSkip();
  }

  await using restarted = await openReplica(folder);

  expect(restarted.repairs).toEqual([]);
  expect(restarted.store.log.end).toBe(master.store.log.end);
});

test.each([
  { where: 'in the log', isReleased: false },
  { where: "before the log's start", isReleased: true },
])('a segment $where that is deleted while its member runs is copied from a peer', async ({ isReleased }) => {
  const [folder, other] = await twoFolders({ isRewritten: false });
  const read = vi.spyOn(OpenFiles.prototype, 'read');
  onTestFinished(() => read.mockRestore());
  await using member = await openReplica(folder);
  await using peer = await openReplica(other);
  await member.apply();
  connect(member, [peer]);
  // A store keeps only so many files open, and an open one can still be read.
  await read.mock.contexts[0].close();
  if (isReleased) member.store.log.release(member.store.catalog.files[3].start);
  await rm((await filesOf(member))[1]);

  await expect(member.bodies('kept')).rejects.toMatchObject({ isLost: false });
  await member.store.backfiller.run();

  expect(await member.bodies('kept')).toEqual(KEPT);
  expect(member.repairs).toEqual(['range']);
});

test('a message that a rewrite has to leave out is asked for again, whenever the backfiller looks', async () => {
  const [folder, other] = [await loggedWithoutSnapshot(), await newFolder()];
  await cp(folder, other, { recursive: true });
  await rot({ folder }, 'kept 7 ');
  await using shard = await openShard(folder, 2 ** 30);
  await using away = await openReplica(other);
  const { gaps, backfiller } = shard.store;
  connect(shard, [], { isComplete: false });
  passTime(10_000);
  const mark = gaps.markIncomplete.bind(gaps);
  vi.spyOn(gaps, 'markIncomplete').mockImplementation((range) => mark(range).then(() => backfiller.run()));

  shard.expire('bulk', 0, COUNT);
  await shard.apply();
  await follow(away, shard);

  await shard.reclaim();

  await expect(shard.bodies('kept')).rejects.toMatchObject({ isLost: false });
  connect(shard, [away]);
  await backfiller.run();
  expect(await shard.bodies('kept')).toEqual(KEPT);
});

test('a file whose last messages die as its rewrite begins leaves nothing that looks damaged', async () => {
  const folder = await newFolder();
  await using shard = await openShard(folder, 2 ** 30);
  await fill(shard);
  const { catalog } = shard.store;
  const create = catalog.createFile.bind(catalog);
  vi.spyOn(catalog, 'createFile').mockImplementationOnce(async (range) => {
    shard.expire('kept', 0, COUNT);
    shard.expire('other', 0, 1);
    await shard.apply();
    shard.store.reclaimer.replicatedOffset = shard.store.log.end;
    return create(range);
  });
  const replace = vi.spyOn(catalog, 'replace');

  await freeBulk(shard);

  expect(replace).not.toHaveBeenCalled();
  expect(catalog.files).toMatchObject([{ kind: 'empty' }]);
});

test('a follower needs no more room than its master for small messages that were never rewritten', async () => {
  await using master = await openShard(await newFolder());
  await fill(master, 0, 100);
  for (let count = 0; count < 10_000; count++) master.send('other', 0, '.');
  await freeBulk(master);
  const folder = await newFolder();
  {
    await using follower = await openReplica(folder);
    await follow(follower, master);
    connect(follower, [master]);
    await backfill(follower);
    follower.store.endSkip();
  }

  await using restarted = await openReplica(folder);
  await restarted.apply();

  expect(restarted.store.catalog.files.map(({ bytes }) => bytes)).toEqual(
    master.store.catalog.files.map(({ bytes }) => bytes),
  );
  expect(await restarted.bodies('other')).toEqual(await master.bodies('other'));
  expect(restarted.repairs).toEqual([]);
});
