import { existsSync, statSync } from 'node:fs';
import { appendFile, mkdtemp, readFile, rm, statfs, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, parse } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { mountTmpfs } from '../support/tmpfs.ts';
import { until } from '../support/until.ts';
import { expectWhole, storeEverything } from './contents.ts';
import { brokerOf, logFilesOf, MIB, NEW, startAs, startOldShard } from './old-release.ts';

const NAME = 'broker-0';
const MAX_RUNS = 120;
/** This is a little more than the volume's reserve. */
const ROOM_BYTES = 96 * 1024;
/** The runs must reach every part of the migration. */
const PARTS = [/^rm index/m, /^write log/m, /^rename checkpoint/m, /^rename .*sorted/m, /^truncate .*empty/m];

function unlessKilled(error: Error) {
  if (!error.message.includes('exited with SIGKILL')) throw error;
}

/** Takes the space that has been freed, so that the volume stays nearly full. */
async function takeRoom(folder: string) {
  const reserve = join(folder, 'reserve');
  const { bavail, bsize } = await statfs(folder);
  const roomBytes = bavail * bsize + (existsSync(reserve) ? statSync(reserve).size : 0);
  await appendFile(join(folder, 'filler'), Buffer.alloc(Math.max(0, roomBytes - ROOM_BYTES)));
}

test('a nearly full volume opens whole after kill -9 at each file operation of its migration', async () => {
  const folder = await mkdtemp(join(tmpdir(), 'sluice-steps-'));
  onTestFinished(() => rm(folder, { recursive: true }));
  const stepsPath = join(folder, 'steps');
  const preload = new URL(`kill-at-writes.ts?steps=${stepsPath}`, import.meta.url);
  let mount;
  const prepare = async (it) => (mount = mountTmpfs(it.dataDir(NAME), 5 * MIB));
  await using shard = await startOldShard({ replicas: 1, prepare, execArgv: ['--import', preload.href] });
  using _ = mount;
  const contents = await storeEverything(brokerOf(shard));
  await shard.master.stop();
  const oldFiles = await logFilesOf(shard, NAME);
  const isMigrated = async () => !(await logFilesOf(shard, NAME)).some((name) => oldFiles.includes(name));

  // Each run goes on from what the last one left, so whatever a run loses is still missing at the end.
  await writeFile(stepsPath, oldFiles.map((name) => parse(name).name).join(' '));
  for (let run = 0; !shard.pods.has(NAME); run++) {
    expect(run).toBeLessThan(MAX_RUNS);
    await takeRoom(shard.dataDir(NAME));
    const pod = await shard.startMember(NAME, NEW).catch(unlessKilled);
    await until(async () => !shard.pods.has(NAME) || (await isMigrated()), 60_000);
    expect(pod?.process.exitCode ?? null, pod?.output).toBeNull();
  }
  await shard.pods.get(NAME)?.stop();
  const steps = await readFile(stepsPath, 'utf8');
  await Promise.all([rm(stepsPath), rm(join(shard.dataDir(NAME), 'filler'))]);
  const pod = await startAs(shard, NAME, NEW);

  await expectWhole(expect, brokerOf(shard), contents);
  expect(pod.report.problem).toBeUndefined();
  expect(PARTS.filter((part) => !part.test(steps))).toEqual([]);
}, 300_000);
