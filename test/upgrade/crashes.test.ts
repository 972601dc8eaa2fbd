import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, parse } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { until } from '../support/until.ts';
import { expectWhole, storeEverything } from './contents.ts';
import { brokerOf, logFilesOf, NEW, startAs, startOldShard } from './old-release.ts';

const NAME = 'broker-0';
const MAX_RUNS = 120;

test(
  'a volume opens whole after kill -9 at every file operation of its migration',
  { timeout: 300_000 },
  async () => {
    const folder = await mkdtemp(join(tmpdir(), 'sluice-steps-'));
    onTestFinished(() => rm(folder, { recursive: true }));
    const stepsPath = join(folder, 'steps');
    const preload = new URL(`kill-at-writes.ts?steps=${stepsPath}`, import.meta.url);
    await using shard = await startOldShard({ replicas: 1, execArgv: ['--import', preload.href] });
    const contents = await storeEverything(brokerOf(shard));
    await shard.master.stop();
    const oldFiles = await logFilesOf(shard, NAME);
    const isMigrated = async () => !(await logFilesOf(shard, NAME)).some((name) => oldFiles.includes(name));

    // Each run goes on from what the last one left, so whatever a run loses is still missing at the end.
    await writeFile(stepsPath, oldFiles.map((name) => parse(name).name).join(' '));
    for (let run = 0; !shard.pods.has(NAME); run++) {
      expect(run).toBeLessThan(MAX_RUNS);
      await shard
        .startMember(NAME, NEW)
        .catch((error) => expect(error.message).toContain('exited with SIGKILL'));
      await until(async () => !shard.pods.has(NAME) || (await isMigrated()), 60_000);
    }
    const steps = await readFile(stepsPath, 'utf8');
    await rm(stepsPath);
    await shard.pods.get(NAME)?.stop();
    const pod = await startAs(shard, NAME, NEW);

    await expectWhole(expect, brokerOf(shard), contents);
    expect(pod.report.problem).toBeUndefined();
    // The runs must have reached every part of the migration.
    for (const step of [
      /^rm index/m,
      /^write log/m,
      /^rename checkpoint/m,
      /^rename .*sorted/m,
      /^truncate .*empty/m,
    ])
      expect(steps).toMatch(step);
  },
);
