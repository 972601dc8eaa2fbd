import type { Clock } from '../model/clock.ts';
import type { Rate } from '../model/admin-calls.ts';
import { ScanFanOut } from './scan-fan-out.ts';
import { Tally } from './tally.ts';

const MAX_COUNTERS = 20_000;
const SAMPLES = 6;
const SPANS_MS = { minute: 60_000, hour: 3_600_000, day: 86_400_000 } as const;
const SPANS = Object.keys(SPANS_MS) as (keyof Rate)[];

interface Counter {
  total: number;
  /** For each span, the total at its last SAMPLES sampling times, the newest first. */
  readonly past: Record<keyof Rate, number[]>;
}

/** How many messages this master has taken and delivered lately, for RocketMQ's tools, the tuner and the metrics. */
export class Rates {
  readonly startedAtMs: number;
  readonly allSent = newCounter();
  readonly allDelivered = newCounter();
  readonly scanFanOut: ScanFanOut;
  readonly #counters = new Map<string, Counter>();
  readonly #clock: Clock;
  /** When the samples in each counter's `past` were taken. */
  readonly #times: Counter['past'];
  #tally = new Tally();

  constructor(clock: Clock) {
    const { wallMs, monotonicMs } = clock.now();
    this.#clock = clock;
    this.startedAtMs = wallMs;
    this.#times = { minute: [monotonicMs], hour: [monotonicMs], day: [monotonicMs] };
    this.scanFanOut = new ScanFanOut(
      (topic) => (topic === undefined ? this.allSent : this.#counters.get(topic))?.total ?? 0,
      monotonicMs,
    );
  }

  sent(topic: string, count: number, bytes = 0): void {
    this.#tally.publish(topic, count, bytes);
    this.allSent.total += count;
    this.#add(topic, count);
  }

  delivered(topic: string, group: string, count: number): void {
    this.#tally.deliver(topic, group, count);
    this.allDelivered.total += count;
    this.#add(nameOf(topic, group), count);
  }

  /** Takes back messages that were not delivered after all. An earlier term may have counted them, so totals stop at 0. */
  undelivered(topic: string, group: string, count: number): void {
    this.#tally.deliver(topic, group, -count);
    for (const counter of [this.allDelivered, this.#counters.get(nameOf(topic, group))])
      if (counter) counter.total = Math.max(0, counter.total - count);
  }

  takeTally(): Tally {
    const tally = this.#tally;
    this.#tally = new Tally();
    return tally;
  }

  of(topic: string, group?: string): Rate {
    return this.rate(this.#counters.get(group === undefined ? topic : nameOf(topic, group)) ?? newCounter());
  }

  rate({ total, past }: Counter): Rate {
    const over = (span: keyof Rate): Rate['minute'] => {
      const times = this.#times[span];
      // A sample may include messages that were then taken back.
      const sum = Math.max(0, total - (past[span][times.length - 1] ?? 0));
      return { sum, perSecond: (sum * 1000) / Math.max(1000, this.#clock.monotonicMs() - times.at(-1)!) };
    };
    return { minute: over('minute'), hour: over('hour'), day: over('day') };
  }

  tick(): void {
    const nowMs = this.#clock.monotonicMs();
    this.scanFanOut.tick(nowMs);
    for (const span of SPANS.filter((name) => nowMs - this.#times[name][0]! >= SPANS_MS[name] / SAMPLES)) {
      remember(this.#times[span], nowMs);
      for (const { total, past } of [this.allSent, this.allDelivered, ...this.#counters.values()])
        remember(past[span], total);
      if (span !== 'day') continue;
      for (const [name, { total, past }] of this.#counters)
        if (past.day[SAMPLES - 1] === total) this.#counters.delete(name);
    }
  }

  #add(name: string, count: number): void {
    const known = this.#counters.get(name);
    if (known) known.total += count;
    else if (this.#counters.size < MAX_COUNTERS) this.#counters.set(name, { ...newCounter(), total: count });
  }
}

function nameOf(topic: string, group: string): string {
  return `${topic} ${group.slice(0, 255)}`;
}

function newCounter(): Counter {
  return { total: 0, past: { minute: [], hour: [], day: [] } };
}

function remember(samples: number[], value: number): void {
  if (samples.unshift(value) > SAMPLES) samples.pop();
}
