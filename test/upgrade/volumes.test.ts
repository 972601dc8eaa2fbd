// A lone member of this release opens the volume that release 0.1.0 has just written.
import { rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { test } from 'vitest';
import { mountTmpfs, usedShare } from '../support/tmpfs.ts';
import { expectStored, expectWhole, storeEverything } from './contents.ts';
import {
  awaitGone,
  brokerOf,
  digestsOf,
  expireEverything,
  logFilesOf,
  MIB,
  NEW,
  OLD,
  replaceWith,
  startAs,
  startOldShard,
} from './old-release.ts';

const NAME = 'broker-0';
const LARGE = Buffer.alloc(64 * 1024);

test.concurrent.for([
  { when: 'that was shut down', signal: 'SIGTERM', lost: [] },
  { when: 'that was killed and has lost its checkpoint', signal: 'SIGKILL', lost: ['checkpoint'] },
])('a volume $when opens whole', async ({ signal, lost }, { expect }) => {
  await using shard = await startOldShard({ replicas: 1 });
  const contents = await storeEverything(brokerOf(shard), () => expireEverything(shard));
  const { diskId } = shard.master.replica;
  await shard.master.stop(signal);
  for (const file of lost) await rm(join(shard.dataDir(NAME), file));

  const pod = await startAs(shard, NAME, NEW);

  await expectWhole(expect, brokerOf(shard), contents);
  await expect.poll(async () => (await pod.probe('/metrics')).text).toMatch(/^sluice_timers_pending 1$/m);
  expect(pod.replica.diskId).toBe(diskId);
  expect(Object.keys(pod.report.broker.repairs ?? {})).toEqual(lost);
});

test.concurrent(
  'old files give their space back, and release 0.1.0 then refuses the volume and leaves it as it is',
  async ({ expect }) => {
    await using shard = await startOldShard({ replicas: 1 });
    const contents = await storeEverything(brokerOf(shard));
    const oldFiles = await logFilesOf(shard, NAME);
    expect(oldFiles.length).toBeGreaterThan(2);
    const expectRefused = async () => {
      await shard.master.stop();
      const before = await digestsOf(shard.dataDir(NAME));
      const old = await shard.startMember(NAME, OLD);
      expect(await old.until(() => old.report.problem)).toMatchObject({
        reason: 'StorageUnreadable',
        message: expect.stringContaining('has format version 2'),
      });
      await old.stop('SIGTERM');
      expect(await digestsOf(shard.dataDir(NAME))).toEqual(before);
      await startAs(shard, NAME, NEW);
    };

    await replaceWith(shard, NAME, NEW);
    await expectStored(expect, brokerOf(shard), contents);
    await expectRefused();
    await awaitGone(shard, NAME, oldFiles);
    await expectRefused();

    await expectWhole(expect, brokerOf(shard), contents);
  },
);

test.concurrent.for([
  { when: 'that release 0.1.0 has filled', hasFiller: false },
  { when: 'whose last free bytes something else has taken too', hasFiller: true },
])(
  'a volume $when opens whole, and takes sends once its backlog is consumed',
  async ({ hasFiller }, { expect }) => {
    const sizeBytes = 16 * MIB;
    let mount;
    const prepare = async (it) => (mount = mountTmpfs(it.dataDir(NAME), sizeBytes));
    await using shard = await startOldShard({ replicas: 1, settings: { storage: { sizeBytes } }, prepare });
    using _ = mount;
    const contents = await storeEverything(brokerOf(shard));
    const backlog = await fillUp(shard);
    await shard.master.stop();
    if (hasFiller)
      await writeFile(join(shard.dataDir(NAME), 'filler'), Buffer.alloc(sizeBytes)).catch(() => 0);
    expect(usedShare(shard.dataDir(NAME))).toBeGreaterThan(hasFiller ? 0.999 : 0.89);

    await startAs(shard, NAME, NEW);

    await expectStored(expect, brokerOf(shard), contents);
    using client = await shard.connect();
    expect((await client.readQueue('backlog', 0)).map(Number)).toEqual(backlog);
    expect((await client.commit('drainers', 'backlog', 0, backlog.length)).remark).toBeUndefined();
    for (let sentBytes = 0, offset = backlog.length; sentBytes < sizeBytes / 2; sentBytes += LARGE.length) {
      await expect.poll(async () => (await client.send('backlog', 0, LARGE)).remark).toBeUndefined();
      await client.commit('drainers', 'backlog', 0, ++offset);
    }
    await expectWhole(expect, brokerOf(shard), contents);
  },
);

/** Sends small messages, whose index grows most in this release, until they are refused. Returns their numbers. */
async function fillUp(shard) {
  using client = await shard.connect();
  await client.send('backlog', 0, '0');
  await client.commit('drainers', 'backlog', 0, 0);
  const stored = [0];
  for (let next = 1, isFull = false; !isFull; next += 256) {
    const numbers = Array.from({ length: 256 }, (_, at) => next + at);
    const answers = await Promise.all(numbers.map((it) => client.send('backlog', 0, String(it).padEnd(200))));
    stored.push(...numbers.filter((_, at) => answers[at].code === 0));
    isFull = answers.some(({ remark }) => remark?.includes('the disk is full'));
  }
  return stored;
}
