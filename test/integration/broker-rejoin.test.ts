import { mkdtempDisposable, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { RequestCode } from '../../runtime/broker/remoting/codes.ts';
import { sluice, startDev } from '../support/dev.ts';
import { RemotingClient } from '../support/remoting-client.ts';
import { brokerCluster, consumerGroup, topic } from '../support/resources.ts';

const ofBar = { clusterRef: { name: 'bar' }, deletionPolicy: 'Delete' };
const topics = (...names) => names.map((name) => topic(name, { ...ofBar, queues: 1 }));
const groups = (...names) => names.map((name) => consumerGroup(name, ofBar));

/** SIGUSR2 moves the clock of `sluice dev`, and of no member, past the time that producers get to leave a shard. */
const CLOCK = `if (process.argv[2] === 'dev') process.on('SIGUSR2', () => {
  const Real = Date;
  globalThis.Date = class extends Real {
    constructor(...given) { super(...(given.length > 0 ? given : [Real.now() + 35_000])); }
  };
});`;

test('a removed shard that comes back drops what was deleted meanwhile, and keeps the rest', async () => {
  await using folder = await mkdtempDisposable(join(tmpdir(), 'sluice-rejoin-'));
  const [file, dataDir] = [join(folder.path, 'bar.yaml'), join(folder.path, 'data')];
  const apply = (shards, ...declared) =>
    writeFile(
      file,
      [brokerCluster('bar', { shards, replicasPerShard: 1, auth: { mode: 'None' } }), ...declared]
        .map((it) => JSON.stringify(it))
        .join('\n---\n'),
    );
  const connect = async (dev, shard) =>
    RemotingClient.connect((await dev.status('bar')).shards[shard].address);
  const names = async (client, code, table) =>
    Object.keys(JSON.parse((await client.request(code)).body.toString())[table]);
  const topicsOf = (client) => names(client, RequestCode.allTopicConfigs, 'topicConfigTable');
  const groupsOf = (client) => names(client, RequestCode.allGroupConfigs, 'subscriptionGroupTable');
  const all = [...topics('kept', 'deleted', 'again'), ...groups('stays', 'leaves', 'returns')];
  await apply(2, ...all);
  await using first = await startDev({
    files: [file],
    dataDir,
    env: { NODE_OPTIONS: `--import=data:text/javascript,${encodeURIComponent(CLOCK)}` },
  });
  using staying = await connect(first, 0);
  using leaving = await connect(first, 1);
  for (const client of [staying, leaving])
    for (const name of ['kept', 'deleted', 'again', 'by-admin']) {
      await client.send(name, 0, `old ${name}`);
      for (const group of ['stays', 'leaves', 'returns']) await client.commit(group, name, 0, 1);
    }
  for (const name of ['only-here', 'only-here-deleted']) {
    await leaving.send(name, 0, `old ${name}`);
    await leaving.commit('only-here-readers', name, 0, 1);
  }
  await leaving.send('%DLQ%leaves', 0, 'dead');
  // A shard is removed only once its dead letters are redriven and consumed.
  expect(await sluice(['redrive', 'bar', 'leaves', '--data-dir', dataDir])).toMatchObject({ code: 0 });
  await leaving.commit('leaves', '%RETRY%leaves', 0, 1);
  expect(await topicsOf(leaving)).toContain('%DLQ%leaves');

  await apply(1, ...all);
  await expect.poll(async () => (await first.status('bar')).shards[1].draining).toBeDefined();
  process.kill(first.pid, 'SIGUSR2');
  await expect.poll(async () => (await first.status('bar')).shards, { timeout: 30_000 }).toHaveLength(1);
  await apply(1, ...topics('kept'), ...groups('stays'));
  for (const name of ['by-admin', 'only-here-deleted'])
    await staying.request(RequestCode.deleteTopic, { topic: name });
  await expect.poll(() => groupsOf(staying)).not.toContain('returns');
  await expect.poll(async () => (await first.status('bar')).deleting).toBeUndefined();
  await first.stop();
  // The cluster begins again with no status, as one does that was deleted and created again.
  await rm(join(dataDir, 'default/shards/BrokerCluster-bar.json'));
  await apply(2, ...topics('kept', 'again'), ...groups('stays', 'returns'));
  await using dev = await startDev({ files: [file], dataDir });

  using back = await connect(dev, 1);
  const committed = (consumerGroup) => back.offset(RequestCode.queryOffset, 'kept', 0, { consumerGroup });
  expect((await topicsOf(back)).filter((name) => /^(%DLQ%)?[a-z-]+$/.test(name)).sort()).toEqual([
    'again',
    'kept',
    'only-here',
  ]);
  expect([await back.readQueue('kept', 0), await back.readQueue('again', 0)]).toEqual([['old kept'], []]);
  expect(await groupsOf(back)).not.toContain('leaves');
  expect(await committed('stays')).toBe(1);
  expect(await committed('returns')).not.toBe(1);
  expect(await back.readQueue('only-here', 0)).toEqual(['old only-here']);
  expect(
    await back.offset(RequestCode.queryOffset, 'only-here', 0, { consumerGroup: 'only-here-readers' }),
  ).toBe(1);
  expect(await readFile(join(dataDir, 'default/shards/bar-broker-1.json'), 'utf8')).not.toContain('removal');
}, 90_000);
