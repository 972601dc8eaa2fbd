// A frozen process reads its old requests as if they were new. The waits here are the lengths of the freezes.
import { once } from 'node:events';
import { readFileSync, readdirSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { describe, test } from 'vitest';
import { ResponseCode } from '../../runtime/broker/remoting/codes.ts';
import type { Command } from '../../runtime/broker/remoting/frame.ts';
import { sendFrame } from '../support/raw-sends.ts';
import { Shard } from '../support/shard.ts';
import { until } from '../support/until.ts';

/** One freeze is shorter than a send's deadline, and the other is longer. */
const [SHORT_MS, LONG_MS] = [1000, 3000];

function threadStates(pid) {
  const stats = readdirSync(`/proc/${pid}/task`).map((id) =>
    readFileSync(`/proc/${pid}/task/${id}/stat`, 'utf8'),
  );
  return stats.map((stat) => stat[stat.lastIndexOf(')') + 2]);
}

async function whileFrozen(pod, durationMs, work) {
  pod.process.kill('SIGSTOP');
  try {
    // Each thread stops only when it next runs.
    await until(() => threadStates(pod.process.pid).every((state) => state === 'T'));
    await Promise.all([work(), setTimeout(durationMs)]);
  } finally {
    pod.process.kill('SIGCONT');
  }
}

async function sendAndTimeOut({ socket }, ...frames) {
  socket.write(Buffer.concat(frames));
  await setTimeout(SHORT_MS);
  await new Promise((resume) => socket.end(resume));
}

describe.concurrent.for([
  ['a frozen master', 'master', 'master'],
  ['a frozen follower', 'follower', 'follower'],
  ['the link to a frozen master', 'master', 'follower'],
] as const)('a send that lay in the socket of %s', ([, frozen, dialled]) => {
  test('is dropped if its caller has gone or its time has run out, unless it is one-way', async ({
    expect,
  }) => {
    await using shard = await Shard.start({ replicas: 2 });
    shard.operatorAway = true;
    const pods = { master: shard.master, follower: shard.followers[0] };
    using stays = await shard.connect(pods[dialled]);
    using leaves = await shard.connect(pods[dialled]);
    for (const client of [stays, leaves]) await client.route('orders');
    /** What a queue has once a later send is acknowledged. A member that feels cut off may close a connection. */
    const stored = async (queueId) => {
      await until(async () => {
        using client = await shard.connect(pods[dialled]);
        return (await client.send('orders', queueId, 'later')).code === 0;
      });
      using reader = await shard.connect();
      return (await reader.readQueue('orders', queueId)).filter((body) => body !== 'later');
    };

    await whileFrozen(pods[frozen], SHORT_MS, () =>
      sendAndTimeOut(leaves, sendFrame(0, 'given up', 'two-way'), sendFrame(0, 'one-way', 'one-way')),
    );
    expect(await stored(0)).toEqual(['one-way']);

    const late = Promise.withResolvers<Command>();
    await whileFrozen(pods[frozen], LONG_MS, () => late.resolve(stays.send('orders', 1, 'late')));
    expect((await late.promise).code).toBe(ResponseCode.serviceNotAvailable);
    expect(await stored(1)).toEqual([]);
  });
});

test.concurrent('a held send reaches the next master unless its caller timed out', async ({ expect }) => {
  await using shard = await Shard.start({ settings: { replication: { timeoutMs: 30_000 } } });
  const { master, followers, record } = shard;
  using stays = await shard.connect(followers[0]);
  using leaves = await shard.connect(followers[0]);
  using shutsDown = await shard.connect(followers[0]);
  shard.operatorAway = true;
  await master.stop();

  await once(shutsDown.socket.end(sendFrame(0, 'last words', 'two-way')), 'close');
  await Promise.all([
    once(leaves.socket, 'close'),
    sendAndTimeOut(leaves, sendFrame(0, 'given up', 'two-way')),
  ]);
  const wanted = stays.send('orders', 0, 'wanted');
  shard.operatorAway = false;
  await shard.awaitMasterAfter(record!.epoch);

  expect((await wanted).code).toBe(0);
  expect(await stays.readQueue('orders', 0)).toEqual(['last words', 'wanted']);
});

test.concurrent(
  'a send that a busy member left unread is stored only if its caller still waits',
  async ({ expect }) => {
    // With little memory, a few sends that wait for a master keep a member from reading any more.
    const execArgv = [`--import=data:text/javascript,process.constrainedMemory=()=>${256 * 2 ** 20}`];
    await using shard = await Shard.start({ execArgv, settings: { replication: { timeoutMs: 30_000 } } });
    const {
      master,
      followers: [busy],
      record,
    } = shard;
    const connect = () => shard.connect(busy, { timeoutMs: 30_000 });
    const crowd = await Promise.all(Array.from({ length: 20 }, connect));
    using stays = await connect();
    using leaves = await connect();
    shard.operatorAway = true;
    await master.stop();
    for (const client of crowd) client.send('orders', 1, Buffer.alloc(2_000_000)).catch(() => undefined);
    await busy.until(() => busy.report!.load.network.receiveQueueBytes > 200_000);

    // Its close is read at the same time as the send, so only the pause shows that it timed out.
    leaves.socket.end(sendFrame(0, 'given up'.padEnd(200_000), 'two-way'));
    const wanted = stays.send('orders', 0, 'wanted'.padEnd(200_000));
    await setTimeout(LONG_MS);
    shard.operatorAway = false;
    await shard.awaitMasterAfter(record!.epoch);

    await until(() => leaves.socket.destroyed);
    expect((await wanted).code).toBe(0);
    expect((await stays.readQueue('orders', 0)).map((body) => body.trim())).toEqual(['wanted']);
  },
);
