// The forwarder as the dispatcher drives it, with the test at the far end of each link.
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { StageTimes } from '../../metrics/stages.ts';
import { Scheduler } from '../../scheduler/scheduler.ts';
import type { ForwardingPeer } from '../master/broker-call.ts';
import { Users } from '../features/access.ts';
import { Connections } from '../master/connections.ts';
import { failure } from '../model/failure.ts';
import { type CallRequest, result } from '../model/messages.ts';
import { TICK_MS } from '../replication/protocol.ts';
import { Dispatcher } from './dispatcher.ts';
import { InboundLink } from './inbound-link.ts';
import { systemClock } from './system-clock.ts';

const PEER_AHEAD_MS = 1_000_000;
const MASTER = { name: 'other', host: 'master', replicationPort: 1, remotingPort: 2 };
const send = (topic) => ({ type: 'send', topic, queueIds: [0] });
const pull = { type: 'pull', topic: 'orders', offset: 7, holdMs: 15_000 };
const delivery = (bytes) => result({ records: new Uint8Array(bytes) });
const pass = (ms) => vi.advanceTimersByTime(ms);

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

function startMember({ timeoutMs = 2500, maxQueueBytes = 1000 } = {}) {
  let frozenMs = 0;
  const clock = { ...systemClock, monotonicMs: () => performance.now() + frozenMs };
  const [links, answers] = [Array(0), Array(0)];
  const link = (address, listener) => {
    const far = {
      address,
      listener,
      batches: Array(0),
      isBackedUp: false,
      isClosed: false,
      replaces: Array(0),
      send({ messages, replaces = [] }) {
        if (messages.length > 0) far.batches.push(messages);
        far.replaces.push(...replaces);
      },
      close: () => void (far.isClosed = true),
      say: (...messages) =>
        listener.receive({
          sentAtMs: clock.monotonicMs() + PEER_AHEAD_MS,
          messages,
          endId: links.indexOf(far),
        }),
      answer: ({ connection, ticket }, answer) => far.say({ type: 'answer', connection, ticket, answer }),
      heard: () => (pass(1), far.batches.flat()),
      topics: () => far.heard().flatMap(({ operation }) => operation?.topic ?? []),
    };
    links.push(far);
    return far;
  };
  const shards = ['own', 'far'].map((name) => ({ name, peerAddress: { host: name, port: 1 } }));
  const users = new Users({ mode: 'None', users: [] });
  const parts = { clock, shardName: 'own', peers: { link }, users: () => users };
  const scheduling = {
    type: 'Simple',
    queueType: 'Fifo',
    handlerFactor: 0,
    readRatio: 0,
    scanRatio: 0,
  } as const;
  const dispatcher = new Dispatcher(
    { ...parts, settings: () => ({ replication: { timeoutMs }, shards }) } as never,
    new Scheduler({ ...scheduling, maxQueueBytes }, 1, new StageTimes()),
  );
  const connections = new Connections({
    clock,
    deliveryBytes: 1000,
    reply: (_, reply) => answers.push(reply),
    closed: (connection) => dispatcher.closed(connection),
  });
  setInterval(() => dispatcher.tick(), TICK_MS);
  let lastTicket = 0;
  return {
    clock,
    dispatcher,
    links,
    answers,
    connection: (number = 1) => connections.of(0, number),
    close: (number = 1) => connections.close(0, number, true),
    hangUp: (number = 1) =>
      dispatcher.linger(connections.of(0, number), () => connections.close(0, number, true)),
    freeze: (ms) => void (frozenMs += ms),
    call(
      operation,
      { connection = 1, peer, ...rest }: Partial<CallRequest> & { peer?: ForwardingPeer } = {},
    ) {
      const request = {
        type: 'call',
        connection,
        ticket: ++lastTicket,
        bytes: 10,
        user: 'u',
        operation,
        ...rest,
      } as const;
      dispatcher.dispatch(connections.of(0, connection), request, peer);
      return lastTicket;
    },
    follow() {
      dispatcher.follow(MASTER as never);
      links.at(-1).say();
      return links.at(-1);
    },
  };
}

describe('a link', () => {
  test("carries a turn's calls in one batch, and each answer back to its caller", () => {
    const member = startMember();
    const master = member.follow();
    const tickets = [member.call(send('a')), member.call(send('b'), { connection: 2 })];
    const [a, b] = master.heard();

    master.answer(b, result('B'));
    master.answer(a, result('A'));

    expect(master.batches).toHaveLength(1);
    expect(a.connection).not.toBe(b.connection);
    expect(member.answers).toMatchObject([
      { connection: 2, ticket: tickets[1], answer: result('B'), isRelayed: true },
      { connection: 1, ticket: tickets[0], answer: result('A'), isRelayed: true },
    ]);
  });

  test('that is backed up holds sends in order and within a bound, and lets other calls by', () => {
    const member = startMember({ maxQueueBytes: 25 });
    const master = member.follow();
    master.isBackedUp = true;
    for (const topic of ['a', 'b', 'c']) member.call(send(topic));
    member.call(pull);
    expect(master.topics()).toEqual(['orders']);
    expect(member.answers).toMatchObject([{ ticket: 3, answer: { isOverload: true } }]);

    master.isBackedUp = false;
    master.listener.drained();

    expect(master.topics()).toEqual(['orders', 'a', 'b']);
  });

  test('that is lost with a cancelled send says that it was given up, so that its other parts go again', () => {
    const member = startMember();
    const first = member.follow();
    member.dispatcher.cancel(member.connection(), member.call(send('a')));
    first.heard();

    first.listener.closed();
    pass(100);
    member.links.at(-1).say();

    expect(member.links.at(-1).topics()).toEqual([]);
    expect(member.answers).toMatchObject([{ answer: { cause: 'Unavailable', isGivenUp: true } }]);
  });

  test('that is lost leaves its sends to the next in order, after the heartbeats of those still here', () => {
    const member = startMember();
    const first = member.follow();
    const heartbeat = (clientId) => ({ type: 'heartbeat', clientId });
    for (const connection of [1, 2, 3]) member.call(heartbeat(connection), { connection });
    member.call({ type: 'leave' }, { connection: 2 });
    for (const call of first.heard()) first.answer(call, result(undefined));
    member.close(3);
    member.call(send('a'));
    const ticket = member.call(pull);
    first.isBackedUp = true;
    member.call(send('b'));

    first.listener.closed();
    member.call(send('c'));
    pass(100);
    member.links[1].say();

    expect(member.links[1].heard().map(({ operation }) => operation)).toEqual([
      heartbeat(1),
      ...['a', 'b', 'c'].map(send),
    ]);
    expect(member.links[1].replaces).toEqual([0]);
    expect(member.answers.at(-1)).toMatchObject({ ticket, answer: { value: { nextOffset: 7 } } });
  });

  test('is closed for silence, but not for a call that takes long or a freeze of its own member', () => {
    const member = startMember();
    const master = member.follow();
    member.call(pull);
    for (let second = 0; second < 30; second++) void (pass(1000), master.say());
    member.freeze(60_000);
    pass(1000);
    expect(master.isClosed).toBe(false);

    pass(5000);

    expect(master.isClosed).toBe(true);
  });

  test('gives back delivery credit only when the client has taken the messages', () => {
    const member = startMember();
    const master = member.follow();
    member.call(pull);
    const [call] = master.heard();
    master.answer(call, delivery(300));
    expect(master.heard()).toHaveLength(1);

    member.dispatcher.sent(member.connection(), 300);
    member.close();

    expect(master.heard().slice(1)).toEqual([
      { type: 'sent', connection: call.connection, bytes: 300 },
      { type: 'closed', connection: call.connection },
    ]);
  });

  test('takes small answers ahead of deliveries while it is backed up', () => {
    const tickets: number[] = [];
    const link = {
      isBackedUp: true,
      close() {},
      send: ({ messages }) => tickets.push(...messages.map((it) => it.ticket)),
    };
    const inbound = new InboundLink(link, { clock: systemClock, receive() {}, replaced() {}, closed() {} });
    inbound.end.receive({ sentAtMs: 0, messages: [] });
    for (const [ticket, answer] of [delivery(9), delivery(9), result('stored')].entries())
      inbound.reply({ type: 'answer', connection: 1, ticket, answer });
    pass(1);
    expect(tickets).toEqual([2]);

    link.isBackedUp = false;
    inbound.end.drained();
    pass(1);

    expect(tickets).toEqual([2, 0, 1]);
  });
});

describe('a deadline', () => {
  test.for([
    ['a send', send('a'), 2500, 2500],
    ['a send under a longer replication.timeout', send('a'), 8000, 8000],
    ['a send under a shorter replication.timeout', send('a'), 100, 2500],
    ['a held pull', pull, 2500, 25_000],
  ] as const)("of %s goes to the master in the master's time", ([, operation, timeoutMs, leftMs]) => {
    const member = startMember({ timeoutMs });
    const master = member.follow();
    const nowMs = member.clock.monotonicMs();

    member.call(operation);

    expect(master.heard()[0].deadlineMs).toBe(nowMs + PEER_AHEAD_MS + leftMs);
  });

  test('ends the wait for a master, and is not renewed by a change of master', () => {
    const member = startMember();
    member.follow();
    member.call(send('forwarded'), { deadlineMs: member.clock.monotonicMs() + 1000 });
    pass(600);
    member.dispatcher.standBy();
    member.call(send('held'), { deadlineMs: member.clock.monotonicMs() + 100 });
    member.call(send('patient'));
    pass(450);

    expect(member.follow().topics()).toEqual(['patient']);
    expect(member.answers.map(({ ticket, answer }) => [ticket, answer.cause])).toEqual([
      [2, 'Unavailable'],
      [1, 'Unavailable'],
    ]);
  });

  test('on a lost link has passed before the send is refused, however patient its caller is', () => {
    const member = startMember({ timeoutMs: 100 });
    const master = member.follow();
    member.call(send('a'), { deadlineMs: member.clock.monotonicMs() + 60_000 });
    const [{ deadlineMs }] = master.heard();
    member.dispatcher.standBy();

    while (member.answers.length === 0) pass(1);

    expect(deadlineMs - PEER_AHEAD_MS).toBe(2500);
    expect(member.clock.monotonicMs()).toBeGreaterThanOrEqual(2500);
  });

  test('counts from the start of a freeze, and the retry of a call that this refuses is taken', () => {
    const member = startMember();
    const master = member.follow();
    const givenMs = member.clock.monotonicMs() + 3000;
    member.freeze(3000);
    member.call(send('default'));
    member.call(send('given'), { deadlineMs: givenMs + 3000 });
    member.call(send('patient'), { deadlineMs: givenMs + 60_000 });
    while (member.answers.length === 0) pass(1);

    member.call(send('retry'));

    expect(master.topics()).toEqual(['patient', 'retry']);
    expect(member.answers.map(({ ticket }) => ticket)).toEqual([1, 2]);
  });
});

describe('a caller that leaves', () => {
  test('right behind what a freeze left unread takes back all but its one-way calls', () => {
    const member = startMember();
    const master = member.follow();
    member.freeze(1000);
    member.call(send('closed'));
    member.call(send('one-way'), { outlivesConnection: true });
    const ticket = member.call(send('cancelled'), { connection: 2 });
    member.call(send('wanted'), { connection: 2 });
    pass(10);

    member.close(1);
    member.dispatcher.cancel(member.connection(2), ticket);
    pass(500);

    expect(master.topics()).toEqual(['one-way', 'wanted']);
    expect(member.answers).toMatchObject([{ ticket, answer: { type: 'failure' } }]);
  });

  test('has the master told, and only its one-way calls are taken to the next master', () => {
    const member = startMember();
    const first = member.follow();
    member.call(send('closed'));
    member.call(send('one-way'), { outlivesConnection: true });
    member.dispatcher.cancel(member.connection(2), member.call(send('cancelled'), { connection: 2 }));
    member.close(1);
    const [closed, , { connection, ticket }, ...notices] = first.heard();
    expect(notices).toEqual([
      { type: 'cancel', connection, ticket },
      { type: 'closed', connection: closed.connection },
    ]);

    member.dispatcher.standBy();

    expect(member.follow().topics()).toEqual(['one-way']);
  });
});

describe('a producer that shuts down', () => {
  test('right behind its sends has them carried out, also by the next master, and is closed after that', () => {
    const member = startMember();
    member.follow().isBackedUp = true;
    for (const topic of ['a', 'b']) member.call(send(topic));
    pass(100);

    member.hangUp();
    pass(1000);
    member.dispatcher.standBy();

    const master = member.follow();
    expect(master.topics()).toEqual(['a', 'b']);
    for (const call of master.heard()) master.answer(call, result('stored'));
    pass(TICK_MS);
    expect(master.heard().slice(2)).toMatchObject([{ type: 'closed' }]);
  });

  test('is closed at its deadline if there is no master', () => {
    const member = startMember();
    const connection = member.connection();
    member.call(send('a'));

    member.hangUp();
    pass(2500 + 2 * TICK_MS);

    expect(connection.isClosed).toBe(true);
  });

  test.for([
    ['has waited', (member) => void (member.call(send('old')), pass(600))],
    ['may have lain behind a freeze', (member) => member.freeze(1000)],
  ] as const)('after a send that %s has given up all its sends', ([, wait]) => {
    const member = startMember();
    wait(member);
    member.call(send('recent'));

    member.hangUp();
    pass(500);

    expect(member.follow().topics()).toEqual([]);
  });
});

describe('a member that stalls', () => {
  test('for less than a deadline refuses no send', () => {
    const member = startMember();
    const master = member.follow();
    member.freeze(1400);
    member.call(send('a'));

    pass(200);

    expect([master.topics(), member.answers]).toEqual([['a'], []]);
  });

  test('again and again, as when it is throttled, goes on serving', () => {
    const member = startMember();
    const master = member.follow();
    const topics = Array.from({ length: 10 }, (_, at) => `${at}`);

    for (const topic of topics) {
      member.freeze(700);
      member.call(send(topic));
      pass(50);
    }

    expect([master.topics(), member.answers]).toEqual([topics, []]);
  });
});

describe('between members', () => {
  test('a call that a peer meant for its own master is not passed on, and one for this shard is', () => {
    const member = startMember();
    const master = member.follow();
    const peer = { isClosed: false };

    member.call(send('misled'), { peer });
    member.call(send('across'), { peer, shard: 'own' });
    member.call(send('astray'), { peer, shard: 'far' });

    expect(master.heard()).toMatchObject([{ operation: send('across'), shard: undefined }]);
    expect(member.links).toHaveLength(1);
  });

  test('a shard that refuses connections fails its calls well before their deadline', () => {
    const member = startMember();
    member.call(send('a'), { shard: 'far' });

    for (let dial = 0; dial < 3; dial++) void (member.links[dial].listener.closed(), pass(100));

    expect(member.answers).toMatchObject([{ answer: { message: expect.stringContaining('the shard far') } }]);
  });

  test("a member of another shard that is cut off is left, and this member's clients stay", () => {
    const member = startMember();
    member.call(send('a'), { shard: 'far' });
    const [far] = member.links;
    far.say();

    far.answer(far.heard()[0], { ...failure('Unavailable', 'no master'), isCutOff: true });

    expect([far.address.host, far.isClosed]).toEqual(['far', true]);
    expect(member.answers[0].answer).toEqual(failure('Unavailable', 'no master'));
  });
});
