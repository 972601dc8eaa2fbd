import { describe, expect, test } from 'vitest';
import { StepDetector } from '../../control/wall-clock.ts';
import { MAJORITY_PATIENCE_MS, OVERDUE_PATIENCE_MS, PATIENCE_MS, ShardTime } from './shard-time.ts';

const [SECOND, MINUTE, HOUR, DAY] = [1000, 60_000, 3_600_000, 86_400_000];
const EPOCH_MS = 1_800_000_000_000;
const TICK_MS = 250;

/** The clocks of a shard. Members are numbered from 0, and the operator's clock comes last in `errors`. */
class Clocks {
  elapsedMs = 0;
  master = 0;
  readonly steps = [];
  readonly errors: number[];
  readonly #times: ShardTime[];
  readonly #operator;

  constructor(errors: number[], { hasOperator = true, loggedAtMs = EPOCH_MS - SECOND } = {}) {
    this.errors = errors;
    this.#operator = hasOperator && new StepDetector();
    this.#times = errors
      .slice(0, errors.length - Number(hasOperator))
      .map((_, at) => new ShardTime(this.#now(at)));
    this.#hearOperator();
    this.time.lead(loggedAtMs, this.#now(0));
  }

  get time() {
    return this.#times[this.master];
  }

  /** How far the shard's time is ahead of the true time. */
  get errorMs() {
    const { wallMs, monotonicMs } = this.#now(this.master);
    return this.time.read(wallMs, monotonicMs) - EPOCH_MS - this.elapsedMs;
  }

  ageOf(sinceMs) {
    return this.time.provenAgeMs(sinceMs, this.#now(this.master));
  }

  isDueInDoubt(dueMs) {
    return this.time.isDueInDoubt(dueMs, this.#now(this.master).monotonicMs);
  }

  restart(at) {
    this.#times[at] = new ShardTime(this.#now(at));
  }

  elect(at) {
    this.master = at;
    this.time.lead(EPOCH_MS, this.#now(at));
  }

  /** Returns the largest error that the shard's time had meanwhile. */
  run(forMs) {
    let worstMs = 0;
    for (const endMs = this.elapsedMs + forMs; this.elapsedMs < endMs;) {
      this.elapsedMs += TICK_MS;
      this.#hearOperator();
      for (const [at, time] of this.#times.entries()) {
        time.tick(this.#now(at));
        if (at !== this.master) this.#compare(at);
      }
      const stepMs = this.time.decide(this.#now(this.master).monotonicMs);
      if (stepMs !== undefined) this.steps.push(stepMs);
      worstMs = Math.max(worstMs, Math.abs(this.errorMs));
    }
    return worstMs;
  }

  #compare(at) {
    const [time, now, masterNow] = [this.#times[at], this.#now(at), this.#now(this.master)];
    this.time.hear(String(at), time.reading(now), masterNow.monotonicMs);
    time.hear(String(this.master), this.time.reading(masterNow), now.monotonicMs);
    time.adopt(this.time.share(masterNow), 0, now);
  }

  #hearOperator() {
    if (!this.#operator) return;
    const { wallMs, monotonicMs } = this.#now(this.errors.length - 1);
    const reading = this.#operator.read(wallMs, monotonicMs);
    for (const [at, time] of this.#times.entries()) time.hear('operator', reading, this.#now(at).monotonicMs);
  }

  #now(at) {
    return { wallMs: EPOCH_MS + this.elapsedMs + this.errors[at], monotonicMs: at * HOUR + this.elapsedMs };
  }
}

describe.each([4 * DAY, -4 * DAY, 10 * SECOND, -10 * SECOND])('a clock that is wrong by %i ms', (errorMs) => {
  test.each([
    { where: 'a master with no witness', count: 1, hasOperator: false, wrong: [0], forMs: 14 * MINUTE },
    { where: 'a lone master', count: 2, wrong: [0], forMs: 14 * MINUTE },
    { where: "a lone master's operator", count: 2, wrong: [1], forMs: HOUR },
    { where: 'a master with replicas', count: 4, wrong: [0], forMs: HOUR },
    { where: 'every machine', count: 4, wrong: [0, 1, 2, 3], forMs: 55 * SECOND },
  ])('on $where does not move the time', ({ count, hasOperator, wrong, forMs }) => {
    const clocks = new Clocks(Array(count).fill(0), { hasOperator });
    clocks.run(SECOND);

    for (const at of wrong) clocks.errors[at] = errorMs;
    expect(clocks.run(forMs)).toBe(0);
    clocks.errors.fill(0);

    expect(clocks.run(2 * PATIENCE_MS)).toBe(0);
  });

  test('since its start, on the member that a failover picks, does not move the time', () => {
    const clocks = new Clocks([0, errorMs, 0, 0]);
    clocks.restart(1);
    clocks.run(SECOND);

    clocks.elect(1);

    expect(clocks.run(2 * PATIENCE_MS)).toBe(0);
    expect(clocks.time.skewMs).toBe(errorMs);
  });

  test('on a member that starts as master gives way to the operator', () => {
    const clocks = new Clocks([errorMs, 0]);

    expect(clocks.run(10 * MINUTE)).toBe(0);
  });

  test('on a member that starts as master with no operator is soon outvoted, and ages nothing', () => {
    const clocks = new Clocks([errorMs, 0, 0], { hasOperator: false });
    expect(clocks.ageOf(EPOCH_MS - MINUTE)).toBeLessThan(MINUTE);

    clocks.run(3 * SECOND);

    expect(Math.abs(clocks.errorMs)).toBeLessThanOrEqual(SECOND);
  });

  test('at the start of a member with no witness is given up soon after it is corrected', () => {
    const clocks = new Clocks([errorMs], { hasOperator: false, loggedAtMs: EPOCH_MS - 5 * SECOND });
    clocks.run(3 * SECOND);

    clocks.errors[0] = 0;
    clocks.run(4 * SECOND);

    expect(clocks.errorMs).toBe(0);
  });

  test.each([
    { where: 'every machine', count: 4, hasOperator: true, withinMs: MAJORITY_PATIENCE_MS },
    { where: 'a master with no witness', count: 1, hasOperator: false, withinMs: PATIENCE_MS },
  ])('for good on $where is followed in one step', ({ count, hasOperator, withinMs }) => {
    const clocks = new Clocks(Array(count).fill(0), { hasOperator });
    clocks.run(HOUR);

    clocks.errors.fill(errorMs);
    clocks.run(withinMs + SECOND);

    expect([clocks.errorMs, clocks.steps]).toEqual([errorMs, [errorMs]]);
  });

  test('for good on every machine is followed through frequent failovers', () => {
    const clocks = new Clocks([0, 0, 0, 0]);
    clocks.run(HOUR);

    clocks.errors.fill(errorMs);
    for (let term = 1; term < 16; term++) {
      clocks.elect(term % 3);
      clocks.run(5 * SECOND);
    }

    expect([clocks.errorMs, clocks.steps]).toEqual([errorMs, [errorMs]]);
  });
});

test('a small step back is made up without going backwards', () => {
  const clocks = new Clocks([0, 0]);
  clocks.errors.fill(-1500);

  for (let before = 0, tick = 0; tick < 80; tick++, before = clocks.errorMs) {
    clocks.run(TICK_MS);
    expect(before - clocks.errorMs).toBeLessThan(TICK_MS);
  }

  expect([clocks.errorMs, clocks.steps]).toEqual([-1500, []]);
});

test('a resumed master follows the steady clocks of the others within seconds, but not their stale readings', () => {
  const at = (monotonicMs, errorMs = 0) => ({ wallMs: EPOCH_MS + monotonicMs + errorMs, monotonicMs });
  const time = new ShardTime(at(0));
  time.lead(EPOCH_MS, at(0));
  const tick = (monotonicMs, ownErrorMs, othersErrorMs?) => {
    const reading = { wallMs: at(monotonicMs, othersErrorMs).wallMs, steadyMs: DAY };
    if (othersErrorMs) for (const name of ['a', 'b']) time.hear(name, reading, monotonicMs);
    time.tick(at(monotonicMs, ownErrorMs));
    return time.decide(monotonicMs);
  };

  expect([tick(HOUR, 0, -MINUTE), tick(HOUR + 5000, 0), tick(HOUR + 20_000, 0)].filter(Boolean)).toEqual([]);
  expect([tick(2 * HOUR, DAY, DAY), tick(2 * HOUR + 2000, DAY, DAY)]).toEqual([undefined, DAY]);
});

describe('a shard that was off for a week', () => {
  const loggedAtMs = EPOCH_MS - 7 * DAY;

  test('has the right time at once, and delivers what came due meanwhile after some seconds', () => {
    const clocks = new Clocks([0, 0, 0, 0], { loggedAtMs });
    expect(clocks.errorMs).toBe(0);
    expect([loggedAtMs, loggedAtMs + DAY, EPOCH_MS + 1].map((it) => clocks.isDueInDoubt(it))).toEqual([
      false,
      true,
      false,
    ]);

    clocks.run(OVERDUE_PATIENCE_MS);

    expect(clocks.isDueInDoubt(loggedAtMs + DAY)).toBe(false);
  });

  test('counts the week against its messages only later, however often it fails over', () => {
    const clocks = new Clocks([0, 0, 0], { loggedAtMs, hasOperator: false });
    const ages = [];

    for (let term = 1; term <= 15; term++) {
      clocks.run(MINUTE);
      clocks.restart(clocks.master);
      clocks.elect(term % 3);
      ages.push([clocks.ageOf(loggedAtMs - HOUR), clocks.ageOf(EPOCH_MS)]);
    }

    expect(ages.slice(-2)).toEqual([
      [HOUR + 14 * MINUTE, 14 * MINUTE],
      [7 * DAY + HOUR + 15 * MINUTE, 15 * MINUTE],
    ]);
  });
});

test.each([
  { errorMs: 4 * DAY, isInDoubt: true },
  { errorMs: 0, isInDoubt: false },
])('a timer that is due soon after a start, by clocks $errorMs ms ahead', ({ errorMs, isInDoubt }) => {
  const clocks = new Clocks([errorMs, errorMs], { loggedAtMs: EPOCH_MS - 20 * SECOND });

  expect([-SECOND, 30 * SECOND].map((it) => clocks.isDueInDoubt(EPOCH_MS + it))).toEqual([
    isInDoubt,
    isInDoubt,
  ]);
});

test('nothing has an age while no clock bears out the time in the log', () => {
  const clocks = new Clocks([0], { loggedAtMs: EPOCH_MS + 4 * DAY, hasOperator: false });

  clocks.run(10 * MINUTE);

  expect(clocks.ageOf(EPOCH_MS)).toBe(0);
});
