import { describe, test } from 'vitest';
import { CLOCK_TOLERANCE_MS } from '../../runtime/control/wall-clock.ts';
import { toProperties } from '../support/remoting-client.ts';
import { Shard } from '../support/shard.ts';
import { wrongClocks } from '../support/wrong-clock.ts';

const DAY_MS = 86_400_000;
const UNHARMED = { isEarly: false, isOnTime: true, firstQueue: ['unread'] };
const HOLD = { sysFlag: 2, suspendTimeoutMillis: 20_000 };

/** Starts a shard whose members' clocks are wrong by what a file says. */
async function startShard(replicas: number, onTestFinished) {
  const { execArgv, setError, remove } = await wrongClocks();
  const shard = await Shard.start({ replicas, execArgv });
  onTestFinished(() => shard.stop().then(remove));
  using client = await shard.connect();
  await client.send('orders', 0, 'unread');
  await client.send('orders', 0, 'tomorrow', { i: toProperties({ TIMER_DELIVER_MS: Date.now() + DAY_MS }) });
  return { shard, setError };
}

/** Sends a timer for a moment from now and waits for it. Then it reads the queue of the first two messages. */
async function observe(shard: Shard, queueId: number) {
  using client = await shard.connect();
  const dueMs = Date.now() + 1500;
  await client.send('orders', queueId, 'soon', { i: toProperties({ TIMER_DELIVER_MS: dueMs }) });
  const { messages } = await client.pull('orders', queueId, 0, HOLD);
  const nowMs = Date.now();
  const isOnTime = messages.some(
    ({ storedAtMs }) => storedAtMs >= dueMs && storedAtMs <= nowMs + CLOCK_TOLERANCE_MS,
  );
  return { isEarly: nowMs < dueMs, isOnTime, firstQueue: await client.readQueue('orders', 0) };
}

const warned = (pod, reason) => pod.until(() => pod.warnings.some((it) => it.reason === reason));

describe.concurrent.for([4 * DAY_MS, -4 * DAY_MS])('clocks that are wrong by %i ms', (errorMs) => {
  test('on every member, and then a failover, harm no message and no timer', async ({
    expect,
    onTestFinished,
  }) => {
    const { shard, setError } = await startShard(3, onTestFinished);
    // By the end of this timer, every replica has asked the master for the time.
    expect(await observe(shard, 1)).toEqual(UNHARMED);

    await setError(errorMs);
    await Promise.all([...shard.pods.values()].map((pod) => warned(pod, 'ClockNotBelieved')));
    expect(await observe(shard, 2)).toEqual(UNHARMED);
    await shard.killMaster();

    expect(await observe(shard, 3)).toEqual(UNHARMED);
  });
});

test.concurrent(
  'a lone member that starts four days ahead harms nothing, and follows the correction',
  async ({ expect, onTestFinished }) => {
    const { shard, setError } = await startShard(1, onTestFinished);

    await shard.restartAll(() => setError(4 * DAY_MS));
    await setError(0);
    await warned(shard.master, 'ClockStepped');

    expect(await observe(shard, 1)).toEqual(UNHARMED);
  },
);
