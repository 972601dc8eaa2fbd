/** What a load got done. */
export class Tally {
  count = 0;
  readonly latenciesMs: number[] = [];
  /** The longest wait that is no request's latency, such as a consumer's for its next message. */
  longestGapMs = 0;

  /** One request, which may have moved several messages. */
  add(latencyMs: number, count = 1) {
    this.count += count;
    this.latenciesMs.push(latencyMs);
  }
}

/** Repeats `step` in each lane until the time is up. It resolves to what it moved, or to undefined if nothing is left. */
export async function repeatFor(
  durationMs: number,
  lanes: number,
  tally: Tally,
  step: (lane: number) => Promise<number | undefined>,
) {
  const endMs = performance.now() + durationMs;
  const repeat = async (_: unknown, lane: number) => {
    for (let startMs; (startMs = performance.now()) < endMs;) {
      const count = await step(lane);
      if (count === undefined) return;
      tally.add(performance.now() - startMs, count);
    }
  };
  await Promise.all(Array.from({ length: lanes }, repeat));
}
