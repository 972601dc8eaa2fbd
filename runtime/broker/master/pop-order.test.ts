import { expect, test } from 'vitest';
import { NAMES, PopMaster } from '../../../test/support/pop-master.ts';
import { leasesOf } from '../features/cursors.ts';
import { MAX_LEASES } from '../features/pop-policy.ts';

const LONG = { invisibleMs: 3_600_000 };

/** Receives and acknowledges until the cursor stands still, and returns the bodies. */
async function drain(master) {
  const bodies = [];
  for (let logged = -1; logged < master.changes.length;) {
    logged = master.changes.length;
    for (const message of await master.receive(LONG)) {
      bodies.push(message.body);
      await master.settle(message);
    }
  }
  return bodies;
}

/** Does to a cursor what a member of release 0.1 does, which keeps any field that it does not know. */
function applyAsOldMember(cursor, { next, leases = [], done = [] }) {
  for (const lease of leases) {
    const at =
      lease.offset < cursor.next ? cursor.leases.findIndex(({ offset }) => offset === lease.offset) : -1;
    if (at < 0) cursor.leases.push(lease);
    else cursor.leases[at] = lease;
  }
  cursor.leases = cursor.leases.filter(({ offset }) => !done.includes(offset));
  cursor.next = next ?? cursor.next;
}

async function withStuckGroup(settings = {}, messageGroup = 'stuck') {
  const master = new PopMaster(settings);
  const stuck = Array.from({ length: 3000 }, (_, at) => `stuck ${at}`);
  for (const [at, body] of stuck.entries()) {
    master.send(body, messageGroup);
    if (at % 1000 === 999) master.send(`other ${at}`, 'other');
  }
  const [head] = await master.receive({ ...LONG, maxCount: 1 });
  return { master, head, behind: stuck.slice(1) };
}

test.for([false, true])(
  'others pass a long backlog of one message group, with a full state: %s',
  async (isFull) => {
    const { master, head, behind } = await withStuckGroup();
    master.isStateFull = isFull;

    expect(await drain(master)).toEqual(['other 999', 'other 1999', 'other 2999']);
    expect(leasesOf(master.cursor).length).toBeLessThanOrEqual(isFull ? 1 : MAX_LEASES / 4);

    master.elect();
    await master.settle(head);
    expect(await drain(master)).toEqual(behind);
    expect(master.cursor).toEqual({ next: 3003, leases: [] });
  },
);

test('messages that were passed are still delivered once their group is no longer ordered', async () => {
  const { master, head, behind } = await withStuckGroup({ isOrdered: true }, '');
  await drain(master);

  master.configure({ isUnordered: true });
  await master.settle(head);

  expect(await drain(master)).toEqual(behind);
});

test('a message group whose passed messages have expired goes on with those that are left', async () => {
  const { master, head } = await withStuckGroup();
  await drain(master);
  master.state.topics.get(NAMES.topic).queues[0].first = 3000;

  await master.settle(head);

  expect(await drain(master)).toEqual(['stuck 2998', 'stuck 2999']);
  expect(master.cursor).toEqual({ next: 3003, leases: [] });
});

test.for([1, 2, 3, 4, 5, 6])(
  'first deliveries are in order and none is lost, also through members of release 0.1: seed %i',
  async (seed) => {
    let draw = seed;
    const random = (below) => (draw = (draw * 48_271) % 2_147_483_647) % below;
    const master = new PopMaster({ maxRetries: 1000 });
    await master.pop();
    const [sent, given, settled] = [[0, 0, 0, 0, 0], [0, 0, 0, 0, 0], new Set()];
    const held = [];
    const take = (body) => {
      const [key, index] = body.split(' ').map(Number);
      expect(index).toBeLessThanOrEqual(given[key]);
      given[key] = Math.max(given[key], index + 1);
    };
    let old = structuredClone(master.cursor);
    let [applied, lookaheads] = [master.changes.length, 0];
    const steps = [
      async () => {
        const key = Math.max(0, random(9) - 4);
        for (let count = random(12); count > 0; count--) master.send(`${key} ${sent[key]++}`, `key ${key}`);
      },
      async () => {
        for (const message of await master.receive({ maxCount: 1 + random(4) }).catch(() => [])) {
          take(message.body);
          held.push(message);
        }
      },
      async () => {
        for (const message of held.splice(random(2)))
          await master.settle(message).then(
            () => settled.add(message.body),
            () => undefined,
          );
      },
    ];
    const rareSteps = [
      () => master.pass(1000),
      () => (master.isStateFull = !master.isStateFull),
      // The old member starts from a snapshot of the new master's.
      () => (old = structuredClone(master.cursor)),
      // The old member is upgraded, and becomes the master.
      () => {
        master.state.groups.get(NAMES.group).subscriptions.get(NAMES.topic).popped[0] = structuredClone(old);
        master.elect();
      },
    ];

    for (let step = 0; step < 1500; step++) {
      if (random(20) === 0) rareSteps[random(4)]();
      else await steps[random(3)]();
      for (const change of master.changes.slice(applied)) applyAsOldMember(old, change);
      applied = master.changes.length;
      lookaheads += Number(master.cursor.lookahead !== undefined);
      expect([old.next, old.leases.length]).toEqual([master.cursor.next, master.cursor.leases.length]);
    }
    master.isStateFull = false;
    master.pass(1000);
    for (const body of await drain(master)) {
      take(body);
      settled.add(body);
    }

    expect(lookaheads).toBeGreaterThan(0);
    expect(given).toEqual(sent);
    expect(settled.size).toBe(sent.reduce((sum, count) => sum + count));
  },
);
