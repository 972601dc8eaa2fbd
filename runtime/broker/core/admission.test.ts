import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { authOf, tenant, user } from '../../../test/support/tenants.ts';
import { Users } from '../features/access.ts';
import { MIN_WINDOW_BYTES } from '../features/send-window.ts';
import { result } from '../model/messages.ts';
import { TICK_MS } from '../replication/protocol.ts';
import { Admission } from './admission.ts';
import { systemClock } from './system-clock.ts';

const [KIB, MIB] = [1024, 1024 * 1024];

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

/** The shard answers each send `baseMs` after it has had the time for its bytes, at `bytesPerMs`. */
function setUp(tenants, users, { baseMs = 1, bytesPerMs = 100 * KIB, maxQueueBytes = 64 * MIB } = {}) {
  let known = new Users(authOf(tenants, users));
  const clock = { ...systemClock, monotonicMs: () => performance.now() };
  const scheduler = { holdBytes() {}, releaseBytes() {} };
  const admission = new Admission({
    clock,
    scheduler,
    users: () => known,
    maxQueueBytes: () => maxQueueBytes,
  } as never);
  setInterval(() => admission.tick(), TICK_MS);
  let busyUntilMs = 0;

  function send(name, bytes, onAnswer) {
    const sentAtMs = performance.now();
    const call = {
      request: { user: name },
      count: 1,
      deadline: sentAtMs + 2500,
      submittedAt: 0,
      turn: undefined,
      start() {
        call.submittedAt = performance.now();
        busyUntilMs = Math.max(busyUntilMs, call.submittedAt) + bytes / bytesPerMs;
        setTimeout(
          () => call.answer(result({ status: 'Acknowledged' })),
          busyUntilMs - call.submittedAt + baseMs,
        );
      },
      answer(answer) {
        admission.answered(call as never, call.turn!, answer);
        onAnswer(answer, performance.now() - sentAtMs);
      },
    };
    admission.send(call as never, { records: { length: bytes } } as never, sentAtMs);
  }

  /** Keeps this many sends open. */
  function load(name, bytes, open, pauseMs = 0) {
    const seen = { bytes: 0, refusals: new Set(), latenciesMs: Array(0) };
    const next = () =>
      send(name, bytes, (answer, elapsedMs) => {
        if (answer.type === 'failure') seen.refusals.add(answer.message);
        else seen.bytes += bytes;
        seen.latenciesMs.push(elapsedMs);
        setTimeout(next, answer.type === 'failure' ? 100 : pauseMs);
      });
    for (let at = 0; at < open; at++) next();
    return seen;
  }

  const read = async (name, bytes) => {
    const permit = await admission.beginRead({ access: known.get(name), deadline: Infinity } as never);
    permit.end(bytes);
    return permit.maxBytes;
  };
  return {
    admission,
    send,
    load,
    read,
    configure: (changed) => (known = new Users(authOf(tenants, changed))),
  };
}

/** Lets the loads settle, and then measures them for this long. */
function measure(seconds, ...loads) {
  vi.advanceTimersByTime(2000);
  for (const seen of loads) Object.assign(seen, { bytes: 0, latenciesMs: [] });
  vi.advanceTimersByTime(seconds * 1000);
  return loads.map(({ bytes }) => bytes / seconds / MIB);
}

describe('a quota on sends', () => {
  const quota = { publishBytesPerSecond: MIB };

  test('slows a producer that waits for its answers, and refuses nothing', () => {
    const { load, admission } = setUp([], [user('app', { quota })]);
    const seen = load('app', 10 * KIB, 48);

    expect(measure(10, seen)[0]).toBeCloseTo(1, 1);
    expect(seen.refusals).toEqual(new Set());
    expect(admission.traffic.of('app')).toMatchObject({
      refusedSends: 0,
      publishDelayMs: expect.toSatisfy((ms) => ms > 0),
    });
  });

  test('refuses what it cannot take within a third of a deadline, and still gives the whole quota', () => {
    const seen = setUp([], [user('app', { quota })]).load('app', 10 * KIB, 1000);

    expect(measure(10, seen)[0]).toBeCloseTo(1, 1);
    expect([...seen.refusals]).toEqual([
      expect.stringContaining('the user app is over its quota: publishBytesPerSecond is 1048576'),
    ]);
    expect(Math.max(...seen.latenciesMs)).toBeLessThan(800);
  });

  test('lets a message pass that is larger than the quota, and takes the time for it afterwards', () => {
    const seen = setUp([], [user('app', { quota })]).load('app', 4 * MIB, 1);

    expect(measure(80, seen)[0]).toBeCloseTo(1, 1);
  });

  test("of a tenant is shared by its users, beside each one's own", () => {
    const users = [user('shop/a'), user('shop/b'), user('shop/c', { quota })];
    const { load } = setUp([tenant('shop', { quota: { publishBytesPerSecond: 7 * MIB } })], users);

    const rates = measure(
      10,
      load('shop/a', 10 * KIB, 200),
      load('shop/b', 10 * KIB, 10),
      load('shop/c', 10 * KIB, 10),
    );

    expect(rates).toEqual([expect.closeTo(3, 0), expect.closeTo(3, 0), expect.closeTo(1, 1)]);
  });

  test('that is raised ends a long wait at once', () => {
    const { load, configure } = setUp([], [user('app', { quota: { publishBytesPerSecond: KIB } })]);
    const seen = load('app', MIB, 1);
    vi.advanceTimersByTime(5000);

    configure([user('app', { quota: { publishBytesPerSecond: 10 * MIB } })]);

    expect(measure(5, seen)[0]).toBeCloseTo(10, 0);
  });

  test('keeps no more than half of the byte cap waiting, at the cost of the user that has most', () => {
    const users = [user('flood', { quota }), user('modest', { quota })];
    const { load } = setUp([], users, { maxQueueBytes: MIB });
    const [flood, modest] = [load('flood', 10 * KIB, 60), load('modest', 10 * KIB, 20)];

    measure(5);

    expect([flood.refusals.size > 0, modest.refusals.size > 0]).toEqual([true, false]);
  });
});

describe('with no quota', () => {
  const TENANTS = [tenant('a'), tenant('b')];
  const USERS = [user('a/1'), user('a/2'), user('a/3'), user('b/1')];

  test('a tenant that is alone waits for nothing', () => {
    const { load, admission } = setUp(TENANTS, USERS);

    expect(measure(3, load('a/1', 64 * KIB, 300))[0]).toBeCloseTo(97.7, 0);
    expect(admission.traffic.of('a/1').publishDelayMs).toBe(0);
  });

  test('a tenant that keeps the shard busy, but not overloaded, waits for nothing beside a light one', () => {
    const { load, send, admission } = setUp(TENANTS, USERS);
    load('b/1', KIB, 1, 10);

    setInterval(() => Array.from({ length: 12 }, () => send('a/1', 64 * KIB, () => {})), 10);
    vi.advanceTimersByTime(10_000);

    expect(admission.traffic.of('a/1')).toMatchObject({
      publishDelayMs: 0,
      publishedBytes: expect.closeTo(750 * MIB, -7),
    });
  });

  test.for([
    { baseMs: 1, leastRate: 20 },
    { baseMs: 20, leastRate: 60 },
  ])(
    "a flood at most doubles a light tenant's latency of $baseMs ms, and still gets much done",
    ({ baseMs, leastRate }) => {
      const { load } = setUp(TENANTS, USERS, { baseMs });
      const [light, flood] = [load('b/1', KIB, 1, 10), load('a/1', MIN_WINDOW_BYTES, 300)];

      expect(measure(20, flood, light)[0]).toBeGreaterThan(leastRate);
      expect(Math.max(...light.latenciesMs)).toBeLessThanOrEqual(2 * baseMs);
    },
  );

  test.for([
    {
      more: 'users',
      loads: [
        ['a/1', 64 * KIB, 100],
        ['a/2', 64 * KIB, 100],
        ['a/3', 64 * KIB, 100],
      ],
    },
    { more: 'sends in flight', loads: [['a/1', 64 * KIB, 400]] },
    { more: 'bytes in a message', loads: [['a/1', 4.1 * MIB, 6]] },
  ] as const)('a tenant gains little by having more $more', ({ loads }) => {
    const { load } = setUp(TENANTS, USERS);

    const [other, ...own] = measure(
      5,
      load('b/1', 64 * KIB, 100),
      ...loads.map((it) => load(it[0], it[1], it[2])),
    );

    expect(other).toBeGreaterThan(45);
    expect(own.reduce((sum, rate) => sum + rate)).toBeGreaterThan(40);
  });
});

describe('a quota on deliveries', () => {
  const start = () => setUp([], [user('app', { quota: { consumeBytesPerSecond: MIB } })]);

  test('is shared in turns by the reads of its user', async () => {
    const { read } = start();
    const counts = [0, 0, 0, 0];
    const consume = async (_, at) => {
      for (const endMs = performance.now() + 10_000; performance.now() < endMs; counts[at]!++)
        await read('app', 64 * KIB);
    };

    await Promise.all([...counts.map(consume), vi.advanceTimersByTimeAsync(12_000)]);

    expect(counts).toEqual(Array(4).fill(expect.toSatisfy((count) => count >= 42 && count <= 47)));
  });

  test('charges nothing for reads that find nothing', async () => {
    const { read, admission } = start();

    for (let at = 0; at < 1000; at++) await read('app', 0);

    expect(admission.traffic.of('app')).toMatchObject({ consumedBytes: 0, consumeDelayMs: 0 });
  });

  test('gives a read up after 2 s, so that its client asks again before it times out', async () => {
    const { read } = start();
    await read('app', 4 * MIB);

    const outcome = read('app', KIB).catch((error) => error.message);
    await vi.advanceTimersByTimeAsync(2020);

    expect(await outcome).toContain('over its quota: consumeBytesPerSecond');
  });
});
