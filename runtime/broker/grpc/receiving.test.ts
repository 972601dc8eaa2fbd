import { afterEach, expect, test, vi } from 'vitest';
import { Refusal, failure } from '../model/failure.ts';
import { Receiving } from './receiving.ts';
import { settleAll } from './settling.ts';

const [EMPTY, ONE] = [{ attempts: [] }, { attempts: [1] }];
const never = () => new Promise(() => undefined);
const refuse = (cause) => async () => {
  throw new Refusal(cause, `refused: ${cause}`);
};

afterEach(() => vi.useRealTimers());

/** Starts a receive from shards that answer pops of the topic like this. */
function receive(shards) {
  const call = (type, { topic }, { shard }) => {
    if (type === 'awaitPop') return never();
    return topic === 'jobs' ? shards[shard]() : refuse('NoTopic')();
  };
  const [pollEnd, callEnd, giveBack] = [new AbortController(), new AbortController(), vi.fn()];
  const received = new Receiving({ shards: Object.keys(shards), call }).receive({
    pop: { group: 'workers', topic: 'jobs' },
    user: 'user',
    call: { isGivenUp: false },
    pollEnd: pollEnd.signal,
    callEnd: callEnd.signal,
    giveBack,
  });
  return { received, pollEnd, callEnd, giveBack };
}

test.for(['Unavailable', 'Internal'])(
  'a shard that answers %s hides no message, and is not taken for empty',
  async (cause) => {
    expect(await receive({ a: refuse(cause), b: async () => ONE }).received).toMatchObject({ shard: 'b' });

    const { received, pollEnd } = receive({ a: refuse(cause), b: async () => EMPTY });
    pollEnd.abort();
    await expect(received).rejects.toThrow(`refused: ${cause}`);
  },
);

test('a refusal that passes during the poll is not reported', async () => {
  const pop = vi.fn(async () => EMPTY).mockImplementationOnce(refuse('Unavailable'));
  const { received, pollEnd } = receive({ a: pop });

  await vi.waitUntil(() => pop.mock.calls.length === 2, { timeout: 20_000 });
  pollEnd.abort();

  expect(await received).toBeUndefined();
});

test("a pop that has passed its own deadline does not fail the consumer's next receive", async () => {
  const late = Refusal.of({ ...failure('Unavailable', 'passed its deadline'), isGivenUp: true });
  const call = async (type, { topic }, to) => {
    if (type === 'awaitPop') return never();
    if (to.call.deadlineMs === 0) throw late;
    return topic === 'jobs' ? ONE : EMPTY;
  };
  const receiving = new Receiving({ shards: ['a'], call });
  const receiveBy = (deadlineMs) =>
    receiving.receive({
      pop: { group: 'workers', topic: 'jobs', clientId: 'one' },
      user: 'user',
      call: { isGivenUp: false, deadlineMs },
      pollEnd: AbortSignal.abort(),
      callEnd: new AbortController().signal,
    });

  await expect(receiveBy(0)).rejects.toThrow('passed its deadline');

  expect(await receiveBy(60_000)).toMatchObject(ONE);
});

test('a silent shard hides no message, and what it answers too late is given back', async () => {
  const late = Promise.withResolvers();
  const { received, giveBack } = receive({ a: () => late.promise, b: async () => ONE });
  expect(await received).toMatchObject({ shard: 'b' });

  late.resolve(ONE);

  await expect.poll(() => giveBack.mock.calls).toMatchObject([[{ shard: 'a' }]]);
});

test('a pop that is held through an election outlasts the poll, but not the call', async () => {
  vi.useFakeTimers();
  const elected = Promise.withResolvers();
  const [patient, hurried] = [receive({ a: () => elected.promise }), receive({ a: never })];
  for (const { pollEnd } of [patient, hurried]) pollEnd.abort();
  await vi.advanceTimersByTimeAsync(3000);

  elected.resolve(ONE);
  hurried.callEnd.abort();

  await expect(hurried.received).rejects.toThrow('the shard a did not answer in time');
  expect(await patient.received).toMatchObject({ shard: 'a' });
});

test.for([0, 1])(
  'a master of release 0.1 is sent each ack of a batch, of which number %i is stale',
  async (stale) => {
    const call = vi.fn(async (_type, { offset }) =>
      offset === stale ? refuse('StaleReceipt')() : undefined,
    );
    const receipts = [0, 1, 2].map((offset) => ({ queueId: 0, offset, attempt: 1 }));

    const errors = await settleAll({ call }, { outcome: 'Ack' }, receipts, {});

    expect(call.mock.calls.map(([, { offset }]) => offset)).toEqual([0, 1, 2]);
    expect(errors.map(Boolean)).toEqual(receipts.map((_, at) => at === stale));
  },
);
