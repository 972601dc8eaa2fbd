import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { idOf } from '../platform/identity.ts';
import { LogHistory } from './log-history.ts';
import { readDevLogs, serveLogs } from './log-socket.ts';

test('a reader that falls behind the history is told how many lines it missed', async () => {
  const dataDir = await mkdtemp(join(tmpdir(), 'sluice-logs-'));
  const history = new LogHistory();
  const stopServing = await serveLogs(dataDir, history);
  onTestFinished(() => stopServing().then(() => rm(dataDir, { recursive: true })));
  const cluster = { kind: 'RpcCluster', metadata: { name: 'a', namespace: 'default' } } as const;
  const add = (text: string) => history.add(idOf(cluster), { member: 'a-rpc-0', timeMs: 0, text });
  const stop = new AbortController();
  const seen: string[] = [];
  const reader = readDevLogs(dataDir, cluster, {
    signal: stop.signal,
    notify: (notice) => seen.push(notice),
  });
  add('first');
  for await (const { text } of reader.earlier()) seen.push(text);
  for (let count = 0; count < 100_003; count++) add(`line ${count}`);

  const following = reader.follow(async ({ text }) => {
    seen.push(text);
    stop.abort();
  });

  await expect(following).rejects.toThrow(/abort/);
  expect(seen.slice(0, 3)).toEqual(['first', expect.stringMatching(/^3 lines were skipped/), 'line 3']);
});
