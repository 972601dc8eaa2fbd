import type { Clock } from '../model/clock.ts';

export const systemClock: Clock = {
  wallMs: () => Date.now(),
  monotonicMs: () => performance.now(),
  now: () => ({ wallMs: Date.now(), monotonicMs: performance.now() }),
  after(delayMs, work) {
    const timer = setTimeout(work, delayMs).unref();
    return { cancel: () => clearTimeout(timer) };
  },
  soon: (work) => void setImmediate(work),
  random: () => Math.random(),
};
