import { expect, onTestFinished, test, vi } from 'vitest';
import { SUSPECT_PROPERTY } from '../../rocketmq/wire.ts';
import { Subscriber } from './subscriber.ts';
import { MAX_ALONE_MS, SuspectGate } from './suspect-gate.ts';

// The real client reads a descriptor that only the build has.
vi.mock('./broker-client.ts', () => ({ isPassing: () => false }));

/** Starts a subscriber for each topic. The broker gives one message in each receive, and ids in capitals are suspects. */
function startPod(topics) {
  vi.useFakeTimers();
  const stopped = Promise.withResolvers();
  const running = new Map();
  const givenBack = [];
  const call = async (name, { topic, receiptHandle }) => {
    if (name === 'ChangeInvisibleDuration' && receiptHandle.startsWith('Undelivered')) {
      givenBack.push(receiptHandle);
      topics[topic.name].unshift(receiptHandle.split(' ')[1]);
    }
    if (name !== 'ReceiveMessage') return [{}];
    const id = topics[topic.name].shift();
    if (!id) return stopped.promise;
    const userProperties = { own: 'yes', ...(id === id.toUpperCase() && { [SUSPECT_PROPERTY]: 'true' }) };
    const systemProperties = { messageId: id, receiptHandle: `Extend ${id}`, deliveryAttempt: 2 };
    return [{ message: { userProperties, systemProperties } }];
  };
  const run = (_method, message) => {
    const { promise, resolve } = Promise.withResolvers();
    const finish = () => (running.delete(message.id), resolve({ outcome: 'Handled' }));
    running.set(message.id, { message, finish });
    return { result: promise, withdraw: finish };
  };
  const quarantine = { deliver: (delivery) => delivery.run() };
  const host = { client: { call }, quarantine, suspects: new SuspectGate(), window: () => 10, run };
  const subscribers = Object.keys(topics).map((topic) => new Subscriber({ method: topic, topic }, host));
  onTestFinished(async () => {
    stopped.resolve([]);
    vi.useRealTimers();
    await Promise.all(subscribers.map((subscriber) => subscriber.stop()));
  });
  /** Waits for these messages to run, and then checks that no other joins them. */
  async function expectRunning(...ids) {
    await vi.waitFor(() => expect([...running.keys()]).toEqual(ids), { interval: 1 });
    await vi.advanceTimersByTimeAsync(100);
    expect([...running.keys()]).toEqual(ids);
  }
  return { running, givenBack, expectRunning };
}

test('a subscriber fetches nothing more while a suspect runs, and its handler sees no mark', async () => {
  const { running, expectRunning } = startPod({ orders: ['a', 'B', 'C', 'd', 'e'] });

  await expectRunning('a', 'B');
  expect(running.get('B').message.properties).toEqual({ own: 'yes' });
  running.get('B').finish();
  await expectRunning('a', 'C');
  running.get('C').finish();
  await expectRunning('a', 'd', 'e');
});

test("another method's suspect is given back, and fetched again when the first has ended", async () => {
  const { running, givenBack, expectRunning } = startPod({ orders: ['A'], refunds: ['B'] });

  await expectRunning('A');
  expect(givenBack).toEqual(['Undelivered B']);
  running.get('A').finish();
  await expectRunning('B');
});

test('a slow suspect holds up its subscription for a bounded time', async () => {
  const { givenBack, expectRunning } = startPod({ orders: ['A', 'b'] });

  await expectRunning('A');
  await vi.advanceTimersByTimeAsync(MAX_ALONE_MS);
  await expectRunning('A', 'b');
  expect(givenBack).toEqual([]);
});
