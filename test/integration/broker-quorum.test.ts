import { readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { test } from 'vitest';
import { SendLoad } from '../support/send-load.ts';
import { CREDENTIALS, Shard } from '../support/shard.ts';
import { until } from '../support/until.ts';

const SMALL_SEGMENTS = { storage: { sizeBytes: 16 * 2 ** 20 } };
const BODIES = Array.from({ length: 60 }, (_, at) => `m${at}`.padEnd(16_000));

const hasQuorum = (shard) => shard.record.inSync.length === 3 && shard.master.replica.quorum === 2;

async function sendAll(shard, bodies) {
  using client = await shard.connect();
  for (const body of bodies) await client.send('orders', 0, body);
  await until(() => new Set([...shard.pods.values()].map((pod) => pod.replica.endOffset)).size === 1);
}

async function readAll(shard) {
  using client = await shard.connect();
  return await client.readQueue('orders', 0);
}

async function loseFirstSegment(shard, name) {
  const folder = join(shard.dataDir(name), 'log');
  await rm(join(folder, (await readdir(folder)).sort()[0]));
}

test.for([{ operatorAway: true }, { operatorAway: false }])(
  'each replica in turn is frozen and killed, and no send fails or is lost (%j)',
  async ({ operatorAway }, { expect }) => {
    await using shard = await Shard.start();
    await until(() => hasQuorum(shard));
    const { master, followers, record } = shard;
    const address = `127.0.0.1:${master.ports.remoting}`;
    const target = { nameServer: address, credentials: CREDENTIALS, topic: 'orders' };
    await using load = new SendLoad(target, { address, writeQueueNums: 1 }, 4);
    shard.operatorAway = operatorAway;

    for (const pod of followers) {
      pod.process.kill('SIGSTOP');
      await load.acknowledgeMore(50);
      await pod.stop();
      await load.acknowledgeMore(50);
      // With the operator away nobody sends it a record, so it has to go by the one on its volume.
      if (operatorAway) shard.record = undefined;
      const restarted = await shard.startMember(pod.name);
      if (operatorAway) shard.record = record;
      await restarted.until(() => restarted.report?.ready);
      await until(() => hasQuorum(shard));
    }
    await load.stop();
    shard.operatorAway = false;
    await shard.killMaster();

    expect(load.failures).toBe(0);
    expect((await readAll(shard)).toSorted()).toEqual(load.acknowledged.toSorted());
  },
);

test('a member that lacks its oldest segment is passed over, and repaired', async ({ expect }) => {
  await using shard = await Shard.start({ settings: SMALL_SEGMENTS });
  await sendAll(shard, BODIES);
  const [damaged, wiped, whole] = shard.members;

  await shard.restartAll(async () => {
    await loseFirstSegment(shard, damaged);
    await rm(shard.dataDir(wiped), { recursive: true });
  });

  expect(shard.master.name).toBe(whole);
  await until(() => hasQuorum(shard) && shard.followers.every(({ replica }) => !replica.logDefect));
  await shard.killMaster();
  await expect.poll(() => readAll(shard)).toEqual(BODIES);
});

test('where every log lacks its oldest segment, a copy of one can still become the master', async ({
  expect,
}) => {
  const settings = { ...SMALL_SEGMENTS, replication: { minInSync: 1 } };
  await using shard = await Shard.start({ replicas: 2, settings });
  await sendAll(shard, BODIES);
  const [damaged, wiped] = shard.members;

  await shard.restartAll(async () => {
    await loseFirstSegment(shard, damaged);
    await rm(shard.dataDir(wiped), { recursive: true });
  });
  const { replica } = shard.pods.get(wiped);
  await until(() => shard.record.inSync.some(({ diskId }) => diskId === replica.diskId));
  // Until it hears that no member has the segment, an election waits for the others.
  await until(() => !shard.pods.get(wiped).replica.logDefect);
  await sendAll(shard, ['last']);
  await shard.killMaster();

  using client = await shard.connect();
  expect((await client.pull('orders', 0, BODIES.length)).messages.map(({ body }) => String(body))).toEqual([
    'last',
  ]);
  await expect.poll(() => shard.master.report.problem?.reason).toBe('StorageDamaged');
});
