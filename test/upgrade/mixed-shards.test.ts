// Shards whose members run different releases, with the real failover decision.
import { once } from 'node:events';
import { cp, readFile, rm, writeFile } from 'node:fs/promises';
import { connect, createServer } from 'node:net';
import { basename, join } from 'node:path';
import { pipeline } from 'node:stream';
import { test } from 'vitest';
import { SendLoad } from '../support/send-load.ts';
import { CREDENTIALS, Shard } from '../support/shard.ts';
import { until } from '../support/until.ts';
import { expectStored, expectWhole, storeEverything } from './contents.ts';
import {
  awaitGone,
  brokerOf,
  expireEverything,
  logFilesOf,
  MIB,
  NEW,
  OLD,
  replaceWith,
  startAs,
  startOldShard,
} from './old-release.ts';

const awaitInSync = (shard, names = shard.members) =>
  until(() => {
    const { inSync, version } = shard.record;
    const isIn = ({ name, replica }) =>
      replica.version === version &&
      inSync.some((disk) => disk.name === name && disk.diskId === replica.diskId);
    return inSync.length === names.length && names.every((name) => isIn(shard.pods.get(name)));
  });

async function rollTo(shard, names, release) {
  for (const name of names) {
    await replaceWith(shard, name, release);
    await awaitInSync(shard);
  }
}

/** Sends through a relay that leads each connection to the next member, as a Service does. */
async function startLoad(shard) {
  let turn = 0;
  const relay = createServer((near) => {
    const pod = [...shard.pods.values()][turn++ % shard.pods.size];
    pipeline(near, connect(pod.ports.remoting, '127.0.0.1'), near, () => undefined);
  }).listen(0, '127.0.0.1');
  await once(relay.unref(), 'listening');
  const route = { address: `127.0.0.1:${relay.address().port}`, writeQueueNums: 1 };
  return new SendLoad({ nameServer: '', credentials: CREDENTIALS, topic: 'load' }, route, 1);
}

async function findLost(shard, load) {
  await load.acknowledgeMore(50);
  await load.stop();
  using client = await shard.connect();
  const found = new Set(await client.readQueue('load', 0));
  return load.acknowledged.filter((body) => !found.has(body));
}

/** Stops the shard, and serves a copy of one member's volume with no peer that could mend it. */
async function serveAlone(shard, name, script) {
  await Promise.all([...shard.pods.values()].map((pod) => pod.stop()));
  const filter = (path) => basename(path) !== 'lock';
  const prepare = (lone) => cp(shard.dataDir(name), lone.dataDir('broker-0'), { recursive: true, filter });
  return Shard.start({ replicas: 1, script, prepare, settings: { storage: shard.settings.storage } });
}

test.concurrent(
  'replicas of this release follow a master of release 0.1.0, and can be rolled back',
  async ({ expect }) => {
    await using shard = await startOldShard({ settings: { storage: { sizeBytes: 32 * MIB } } });
    const { master, epoch } = shard.record;
    const [upgraded, late] = shard.followers.map(({ name }) => name);
    await rollTo(shard, [upgraded], NEW);
    await shard.pods.get(late).stop();
    await awaitInSync(shard, [master.name, upgraded]);
    const forwarder = brokerOf(shard, shard.pods.get(upgraded));
    const contents = await storeEverything(forwarder, () => expireEverything(shard));
    await using load = await startLoad(shard);
    // The master has deleted what this member lacks.
    await startAs(shard, late, NEW);
    await awaitInSync(shard);
    await load.acknowledgeMore(50);
    await expectStored(expect, forwarder, contents);

    await rollTo(shard, [upgraded, late], OLD);

    expect(shard.record).toMatchObject({ master, epoch });
    expect(await findLost(shard, load)).toEqual([]);
    for (const name of [upgraded, late]) {
      await using alone = await serveAlone(shard, name, OLD);
      using client = await alone.connect();
      expect(await client.readQueue('load', 0)).toEqual(
        expect.arrayContaining(load.acknowledged.slice(0, 50)),
      );
      await expectWhole(expect, brokerOf(alone), contents);
    }
  },
);

test.concurrent(
  'a shard that loses its master at each stage of an upgrade elects one, and loses nothing',
  async ({ expect }) => {
    await using shard = await startOldShard({ settings: { storage: { sizeBytes: 32 * MIB } } });
    const contents = await storeEverything(brokerOf(shard), () => expireEverything(shard));
    await using load = await startLoad(shard);
    const first = shard.master.name;
    const [second, third] = shard.followers.map(({ name }) => name);

    await rollTo(shard, [second], NEW);
    await shard.killMaster();
    expect(shard.master.name).toBe(third);
    await load.acknowledgeMore(50);

    await startAs(shard, first, NEW);
    await awaitInSync(shard);
    await shard.killMaster();
    await load.acknowledgeMore(50);

    const refused = await shard.startMember(third, OLD);
    await until(() => shard.master.output.includes('a member of release 0.1 cannot read this log'));
    await expectWhole(expect, brokerOf(shard, refused), contents);
    await awaitInSync(shard, [first, second]);

    await rollTo(shard, [third], NEW);
    await shard.killMaster();
    expect(await findLost(shard, load)).toEqual([]);
  },
);

test.concurrent.for([
  { volume: 'an empty volume', isLost: true },
  { volume: 'the volume that release 0.1.0 left', isLost: false },
])(
  'a member with $volume catches up after the others have rewritten their old files',
  async ({ isLost }, { expect }) => {
    await using shard = await startOldShard();
    const first = shard.master.name;
    const [second, late] = shard.followers.map(({ name }) => name);
    await rollTo(shard, [second], NEW);
    const contents = await storeEverything(brokerOf(shard), () => expireEverything(shard));
    await shard.pods.get(late).stop();
    const oldFiles = await logFilesOf(shard, first);
    await replaceWith(shard, first, NEW);
    for (const name of [first, second]) await awaitGone(shard, name, oldFiles);

    if (isLost) await rm(shard.dataDir(late), { recursive: true });
    const pod = await startAs(shard, late, NEW);
    await awaitInSync(shard);
    await pod.until(() => !pod.replica.logDefect);

    await using alone = await serveAlone(shard, late, NEW);
    await expectWhole(expect, brokerOf(alone), contents);
  },
);

test.concurrent(
  'a member whose old files are damaged is mended by masters of both releases',
  async ({ expect }) => {
    await using shard = await startOldShard();
    const contents = await storeEverything(brokerOf(shard));
    const first = shard.master.name;
    const [damaged, other] = shard.followers.map(({ name }) => name);
    await awaitInSync(shard);
    await shard.pods.get(damaged).stop();
    const oldFiles = await logFilesOf(shard, damaged);
    // Release 0.1.0 may end its first segment early, so only the later ones have known sizes.
    const [, rotten, lost] = oldFiles.map((file) => join(shard.dataDir(damaged), 'log', file));
    await writeFile(rotten, (await readFile(rotten)).fill(7, 1000, 60_000));
    await rm(lost);

    const pod = await startAs(shard, damaged, NEW);
    await pod.until(() => pod.report.broker.repairs?.record);
    await awaitInSync(shard);
    await rollTo(shard, [other, first], NEW);
    await pod.until(() => pod.report.broker.repairs.range && !pod.replica.logDefect);
    await awaitGone(shard, damaged, oldFiles);

    await using alone = await serveAlone(shard, damaged, NEW);
    await expectWhole(expect, brokerOf(alone), contents);
  },
);
