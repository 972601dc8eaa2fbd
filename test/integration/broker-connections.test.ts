// What a broker keeps for a connection, and gives back when the connection stalls, closes or loses its thread.
import { describe, test } from 'vitest';
import { RequestCode } from '../../runtime/broker/remoting/codes.ts';
import type { Pod } from '../support/pod.ts';
import { Shard } from '../support/shard.ts';
import { until } from '../support/until.ts';

const HOLD = { sysFlag: 2 | 4, suspendTimeoutMillis: 20_000, subscription: '*' };
const WHOLE = { sysFlag: 4, subscription: '*' };

const connectMany = (shard: Shard, count: number, pod?: Pod) =>
  Promise.all(Array.from({ length: count }, () => shard.connect(pod)));

async function resize(pod: Pod, ioThreads: number) {
  pod.send({ type: 'resize', sizes: { handlers: 30, ioThreads, workers: 0 } });
  await pod.until(() => pod.report?.load.ioThreads.length === ioThreads);
}

describe('delivery credit', () => {
  test.concurrent('pulls that were held on an IO thread which has retired keep none', async ({ expect }) => {
    await using shard = await Shard.start({ replicas: 1 });
    const pod = shard.master;
    using client = await shard.connect();
    await resize(pod, 2);
    const { threads } = pod.report!;
    const holders = await connectMany(shard, 16);
    for (const [at, holder] of holders.entries()) {
      holder.pull('orders', at % 3, 0, HOLD).catch(() => undefined);
      // A connection's calls begin in order, so the pull is held once this is answered.
      await holder.members('readers');
    }
    await resize(pod, 1);
    for (const holder of holders) holder.socket.destroy();
    await pod.until(() => pod.report!.threads < threads);

    for (const queueId of [0, 1, 2, 3]) await client.send('orders', queueId, Buffer.alloc(4_000_000));

    expect((await client.pull('orders', 3, 0, WHOLE)).messages).toHaveLength(1);
  });

  test.concurrent.for(['the master', 'a follower'])(
    'forty connections to %s that do not read hold little memory, and another group reads on',
    async (where, { expect }) => {
      await using shard = await Shard.start({ replicas: where === 'the master' ? 1 : 2 });
      const pod = shard.followers[0] ?? shard.master;
      using client = await shard.connect(pod);
      await Promise.all(Array.from({ length: 32 }, () => client.send('orders', 0, Buffer.alloc(32_000))));
      await client.send('orders', 1, Buffer.alloc(4_000_000));
      const deaf = await connectMany(shard, 40, pod);
      for (const each of deaf) {
        each.socket.pause();
        for (let pulls = 0; pulls < 100; pulls++)
          each.pull('orders', 0, 0, { ...WHOLE, consumerGroup: 'deaf' }).catch(() => undefined);
      }
      await pod.until(() => pod.report!.load.network.stalledReader);
      await shard.master.until(() =>
        shard.master.report!.load.executors.every(({ arrived }) => arrived === 0),
      );

      expect(pod.report!.load.network.unsentBytes).toBeLessThan(32 * 1024 * 1024);
      expect(await client.readMessages('orders', 0)).toHaveLength(32);
      expect(await client.readMessages('orders', 1)).toHaveLength(1);
      expect(deaf.filter(({ socket }) => socket.destroyed)).toEqual([]);
      for (const each of deaf) each.socket.destroy();
    },
  );
});

describe('a consumer that closes its connection', () => {
  const membersAt = async (shard: Shard) => {
    using client = await shard.connect();
    return await client.members('readers');
  };
  /** Well within the 35 s for which a new master keeps the members that it has not heard from. */
  const awaitMembers = (shard: Shard, wanted: string[]) =>
    until(async () => String(await membersAt(shard)) === String(wanted), 15_000);

  async function loseMaster(shard: Shard, meanwhile: () => Promise<unknown>) {
    const { epoch } = shard.record!;
    shard.operatorAway = true;
    await shard.master.stop();
    await meanwhile();
    shard.operatorAway = false;
    await shard.awaitMasterAfter(epoch);
  }

  test.concurrent(
    'during an election leaves its group, whichever member it was connected to',
    async ({ expect }) => {
      await using shard = await Shard.start();
      const [first, second] = shard.followers as [Pod, Pod];
      const clients = await Promise.all([first, second, shard.master].map((pod) => shard.connect(pod)));
      for (const [at, client] of clients.entries()) await client.heartbeat(`client-${at}`, 'readers');

      await loseMaster(shard, async () => {
        for (const client of clients) client.socket.destroy();
        await first.until(() => first.report!.load.network.connections === 0);
      });

      // The third lost its connection with the master, so it is expected back.
      await awaitMembers(shard, ['client-2']);
      expect(await membersAt(shard)).toEqual(['client-2']);
    },
  );

  test.concurrent(
    'just before an election leaves its group, though the old master never told its replicas',
    async ({ expect }) => {
      await using shard = await Shard.start();
      const follower = shard.followers[0]!;
      using leaver = await shard.connect(follower);
      using stayer = await shard.connect(follower);
      await leaver.heartbeat('leaver', 'readers');
      await stayer.heartbeat('stayer', 'readers');
      shard.master.process.kill('SIGSTOP');

      leaver.socket.destroy();
      await loseMaster(shard, async () => undefined);

      await awaitMembers(shard, ['stayer']);
      expect(await membersAt(shard)).toEqual(['stayer']);
    },
  );

  test.concurrent('stays in its group if it has another by then', async ({ expect }) => {
    await using shard = await Shard.start({ replicas: 2 });
    const follower = shard.followers[0]!;
    const old = await shard.connect(follower);
    await old.heartbeat('mover', 'readers');
    await old.heartbeat('mover', 'others');
    using renewed = await shard.connect();
    await renewed.heartbeat('mover', 'readers');

    old.socket.destroy();
    await until(async () => (await renewed.members('others')).length === 0);
    // This follows the report of the departure on the follower's link.
    using witness = await shard.connect(follower);
    await witness.request(RequestCode.maxOffset, { topic: 'orders', queueId: 0 });

    expect(await renewed.members('readers')).toEqual(['mover']);
  });
});
