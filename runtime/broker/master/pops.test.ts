import { describe, expect, test } from 'vitest';
import { CALL, NAMES, PopMaster } from '../../../test/support/pop-master.ts';
import { Refusal } from '../model/failure.ts';
import { redrive, redrivePicked } from './redrives.ts';
import { retry } from './retries.ts';

const sendRoom = { describeFullTenant() {}, noteStored() {} };
const DAY_MS = 86_400_000;
const STALE = { failure: { cause: 'StaleReceipt' } };
const UNAVAILABLE = { failure: { cause: 'Unavailable' } };

function withJob(settings = {}) {
  const master = new PopMaster(settings);
  master.send('job');
  return master;
}

const bodies = (messages) => messages.map(({ body }) => body);

describe('tries', () => {
  test('a shard that is not writable refuses a pop, and logs nothing', async () => {
    const master = withJob();
    const logged = master.changes.length;
    master.replica.writable = false;

    await expect(master.pop()).rejects.toMatchObject(UNAVAILABLE);

    expect(master.changes).toHaveLength(logged);
  });

  test('a pop that the replicas do not acknowledge gives its messages back at once', async () => {
    const master = withJob({ maxRetries: 0 });
    master.replicate = () => Promise.reject(new Refusal('Unavailable', 'timed out'));
    for (let pops = 0; pops < 3; pops++) await expect(master.pop()).rejects.toMatchObject(UNAVAILABLE);
    master.replicate = async () => undefined;

    expect(await master.pop()).toMatchObject([{ body: 'job', attempt: 1 }]);
  });

  test('a pop whose read fails after its term has ended goes to the next master', async () => {
    const master = withJob();
    master.duringRead = () => {
      master.parts.journal.hasEnded = true;
      throw new Error('the log has been cut');
    };

    await expect(master.pop()).rejects.toMatchObject({ name: 'TermEndedError' });
  });

  test('a lease does not run out while it waits for the replicas', async () => {
    const master = withJob();
    master.replicate = async () => master.pass(5000);

    expect(await master.pop()).toHaveLength(1);
    expect(await master.pop()).toEqual([]);
  });

  test.for([
    ['whose answer is lost', () => undefined],
    ['whose master dies', (master) => master.elect()],
  ])('a delivery %s is not counted, and one to a consumer that crashes is', async ([, mishap]) => {
    const master = withJob({ maxRetries: 1 });
    for (const isGiven of [false, false, true, false, false, true]) {
      expect(await (isGiven ? master.receive() : master.pop())).toHaveLength(1);
      master.pass(250);
      mishap(master);
      master.pass(1000);
    }

    expect(await master.receive()).toEqual([]);
    expect(master.deadLetters).toEqual(['job']);
  });

  test('a failure that is reported to the next master counts once', async () => {
    const master = withJob({ maxRetries: 1 });
    const [first] = await master.pop();
    master.elect();
    for (let repeats = 0; repeats < 2; repeats++) await master.settle(first, 'Fail');
    master.pass(10_000);
    expect(master.deadLetters).toEqual([]);

    await master.settle((await master.pop())[0], 'Fail');

    expect(master.deadLetters).toEqual(['job']);
  });

  test('an ordered consumer that gives up by its attempt number is given back the tries that it never saw', async () => {
    const master = withJob({ maxRetries: 1, isOrdered: true });
    await master.pop();
    master.pass(1000);

    await master.settle((await master.receive())[0], 'DeadLetter');
    expect(master.deadLetters).toEqual([]);
    await master.settle((await master.receive())[0], 'DeadLetter');
    expect(master.deadLetters).toEqual(['job']);
  });

  test.for([0, 2, 4])(
    'a message that crashes its consumer takes none of its batch to the dead letters, from place %d',
    async (place) => {
      const master = new PopMaster({ maxRetries: 2 });
      const sound = ['a', 'b', 'c', 'd'];
      for (const body of sound.toSpliced(place, 0, 'poison')) master.send(body);
      const handled = [];
      const runUntilCrash = async () => {
        for (let batch; (batch = await master.receive()).length > 0;)
          for (const message of batch) {
            if (message.body === 'poison') return;
            handled.push(message.body);
            await master.settle(message);
          }
      };

      for (let starts = 0; starts < 5; starts++) {
        await runUntilCrash();
        master.pass(1000);
      }

      expect([handled, master.deadLetters]).toEqual([sound, ['poison']]);
    },
  );

  test('a member of release 0.1 settles by the attempt, and its deliveries count with no confirmation', async () => {
    const master = withJob({ maxRetries: 0 });
    master.send('other');
    const [job] = await master.pop({ confirms: undefined });
    expect(job.receipt.attempt).toBe(1);
    await master.settle(job);
    master.pass(1000);

    expect(await master.pop()).toEqual([]);
    expect(master.deadLetters).toEqual(['other']);
  });

  test('a receipt from a master of release 0.1 holds, though that master copied an older receipt number', async () => {
    const master = withJob();
    const [first] = await master.receive();
    const leases = [{ ...master.cursor.leases[0], attempts: 2 }];
    master.record({ kind: 'pop', ...NAMES, queueId: 0, leases });
    master.elect();

    await expect(master.settle(first)).rejects.toMatchObject(STALE);
    await master.settle({ receipt: { ...first.receipt, attempt: 2 } });
    expect(master.cursor.leases).toEqual([]);
  });
});

const REMAKES = {
  'the topic is made again': (master) => {
    master.record({ kind: 'topicDeleted', name: NAMES.topic });
    master.createTopic();
    master.send('job');
  },
  'the group is made again': (master) => master.record({ kind: 'groupDeleted', name: NAMES.group }),
  'the offsets are reset': (master) => master.record({ kind: 'subscription', ...NAMES, resets: { 0: 0 } }),
};

describe.for(Object.entries(REMAKES))('when %s', ([, remake]) => {
  test.for(['Ack', 'Fail', 'Extend', 'DeadLetter', 'Undelivered'])(
    'an older receipt cannot say %s',
    async (outcome) => {
      const master = withJob();
      const [old] = await master.receive();
      remake(master);
      expect(await master.receive()).toMatchObject([{ attempt: 1 }]);

      await expect(master.settle(old, outcome, { invisibleMs: 60_000 })).rejects.toMatchObject(STALE);

      master.pass(1000);
      expect(await master.receive()).toMatchObject([{ attempt: 2 }]);
    },
  );

  test('an older receipt confirms nothing', async () => {
    const master = withJob();
    const [old] = await master.pop();
    remake(master);
    master.configure({ maxRetries: 0 });
    await master.pop();

    master.pops.confirmArrival({ ...NAMES, clientId: 'slow', messages: [old.receipt] }, CALL);

    master.pass(1000);
    expect(await master.pop()).toHaveLength(1);
  });

  test.for(['new', 'due'])('a pop that was reading a %s message leases nothing', async (kind) => {
    const master = withJob();
    if (kind === 'due') await master.receive();
    master.pass(1000);
    master.duringRead = () => {
      remake(master);
      master.record({ kind: 'pop', ...NAMES, queueId: 0, next: 0 });
    };

    const during = await master.pop();

    expect([...during, ...(await master.pop())]).toMatchObject([{ attempt: 1 }]);
  });

  test('a dead letter that was being read is not made', async () => {
    const master = withJob();
    const [old] = await master.receive();
    master.duringRead = async () => {
      remake(master);
      await master.receive();
    };

    await master.settle(old, 'DeadLetter');

    expect([master.deadLetters, master.cursor.leases.length]).toEqual([[], 1]);
  });
});

describe('deletions', () => {
  test('a pop that was reading a deleted topic gives none of its messages for those of its successor', async () => {
    const master = withJob();
    master.duringRead = async () => {
      master.record({ kind: 'topicDeleted', name: NAMES.topic });
      master.createTopic();
      await master.pop();
      master.send('new');
    };

    expect(await master.pop()).toEqual([]);
    expect(bodies(await master.pop())).toEqual(['new']);
  });

  test('a receipt is spent once its attempt is given back and used again', async () => {
    const master = withJob();
    const [old] = await master.pop();
    await master.settle(old, 'Undelivered');
    expect(await master.pop()).toMatchObject([{ attempt: 1 }]);

    await expect(master.settle(old)).rejects.toMatchObject(STALE);
  });

  test.for([
    ['the topic is made again', 'NotFound'],
    ['the group is made again', 'NoGroup'],
  ])('a retry by log offset is refused if %s during its read', async ([name, cause]) => {
    const master = new PopMaster();
    const request = { group: NAMES.group, logOffset: master.send('job'), delayLevel: -1 };
    master.duringRead = () => REMAKES[name](master);

    await expect(retry({ ...master.parts, sendRoom }, request, CALL)).rejects.toMatchObject({
      failure: { cause },
    });

    expect(master.deadLetters).toEqual([]);
  });

  test('a redrive that was reading deleted dead letters neither copies them nor passes their successors', async () => {
    const master = new PopMaster();
    const kill = (body) =>
      retry(
        { ...master.parts, sendRoom },
        { group: NAMES.group, logOffset: master.send(body), delayLevel: -1 },
        CALL,
      );
    const redriveAll = () => redrive(master.parts, { group: NAMES.group, maxCount: 10 }, CALL);
    await kill('old');
    master.duringRead = async () => {
      master.record({ kind: 'topicDeleted', name: '%DLQ%workers' });
      await kill('new');
    };

    expect([await redriveAll(), await redriveAll()]).toMatchObject([{ count: 0 }, { count: 1 }]);
    expect(master.bodiesIn('%RETRY%workers')).toEqual(['new']);
  });

  test('a redrive ends when its dead-letter topic is made again between two pages', async () => {
    const master = new PopMaster();
    const kill = (body) =>
      retry(
        { ...master.parts, sendRoom },
        { group: NAMES.group, logOffset: master.send(body), delayLevel: -1 },
        CALL,
      );
    for (const body of ['first', 'second', 'third']) await kill(body);
    const page = await redrive(master.parts, { group: NAMES.group, maxCount: 1 }, CALL);
    master.record({ kind: 'topicDeleted', name: '%DLQ%workers' });
    await kill('new');

    const next = await redrive(master.parts, { ...page, group: NAMES.group, maxCount: 10 }, CALL);

    expect(next).toMatchObject({ count: 0, left: 0 });
    expect(master.bodiesIn('%RETRY%workers')).toEqual(['first']);
  });
});

describe('a lease of 1 s ends after 1 s', () => {
  const shift = (master, ms) => (master.now = { ...master.now, wallMs: master.now.wallMs + ms });

  test.for([
    ['when the clock goes on', (master) => shift(master, 4 * DAY_MS)],
    ['when the clock goes back', (master) => shift(master, -4 * DAY_MS)],
    ['on the next master', (master) => master.elect()],
    ['on a master whose clock is ahead', (master) => master.elect(4 * DAY_MS)],
    ['on a master whose clock is behind', (master) => master.elect(-4 * DAY_MS)],
  ])('%s', async ([, change]) => {
    const master = withJob();
    await master.receive();
    change(master);

    master.pass(999);
    expect(await master.pop()).toEqual([]);
    master.pass(1);
    expect(await master.pop()).toHaveLength(1);
  });
});

test('one record serves a batch of acks, and a stale receipt does not spoil it', async () => {
  const master = withJob();
  for (const body of ['second', 'third']) master.send(body);
  const [first, second, third] = await master.receive();
  const logged = master.changes.length;

  const settled = await master.settle(first, 'Ack', {
    also: [{ ...second.receipt, attempt: 1 }, third.receipt],
  });

  expect(settled).toEqual({ stale: [1] });
  expect(master.changes.slice(logged)).toMatchObject([{ done: [0, 2] }]);
});

test('while the state is full a consumer goes on, and is told why it gets no more at once', async () => {
  const master = new PopMaster();
  await master.pop();
  for (let count = 0; count < 16; count++) master.send(`m${count}`);
  master.isStateFull = true;

  const first = await master.receive();
  await expect(master.receive()).rejects.toThrow('the state is full');
  for (const message of first) await master.settle(message);

  expect([first.length, (await master.receive()).length]).toEqual([8, 8]);
});

describe('a full tenant', () => {
  test('keeps the lease of a message that is out of tries, and its other messages still come', async () => {
    const master = withJob({ maxRetries: 0 });
    master.send('second');
    const [first, second] = await master.receive();
    master.tenantRoomBytes = 1;

    await master.settle(first, 'Fail');
    await expect(master.settle(second, 'Fail')).rejects.toThrow('the tenant is full');
    master.pass(2000);
    await expect(master.pop()).rejects.toThrow('the tenant is full');
    master.send('third');
    expect([bodies(await master.receive()), master.deadLetters]).toEqual([['third'], ['job']]);

    master.tenantRoomBytes = Infinity;
    await master.pop();
    expect(master.deadLetters).toEqual(['job', 'second']);
  });

  test('may redrive only its oldest dead letters, which frees their space', async () => {
    const master = withJob({ maxRetries: 0 });
    master.send('second');
    for (const message of await master.receive()) await master.settle(message, 'Fail');
    master.tenantRoomBytes = 0;
    const { id: topicId } = master.state.topics.get('%DLQ%workers');
    const pick = (offset) => redrivePicked(master.parts, { ...NAMES, topicId, offsets: [offset] }, CALL);

    await expect(pick(1)).rejects.toThrow('the tenant is full');
    expect([await pick(0), await pick(1)]).toMatchObject([{ count: 1 }, { count: 1 }]);
    expect(master.tenantRoomBytes).toBeLessThan(0);
  });
});
