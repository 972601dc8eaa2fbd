/** This clock is the scheduler's only source of time, so that a simulator can run it. */
export interface SchedulerClock {
  monotonicMs(): number;
  /** The timeout does not keep the process alive. */
  after(delayMs: number, work: () => void): { cancel(): void };
}

export const processClock: SchedulerClock = {
  monotonicMs: () => performance.now(),
  after(delayMs, work) {
    const timer = setTimeout(work, delayMs).unref();
    return { cancel: () => clearTimeout(timer) };
  },
};
