import { setImmediate } from 'node:timers/promises';
import type { Broken } from './broken.ts';
import { type Script, Story } from './story.ts';
import { type Counts, noCounts, type Options, World } from './world.ts';

/** Plays one seed, and rejects if a promise is broken. */
export async function simulate(seed: number, options?: Options & { script?: Script }) {
  const world = new World(seed, options);
  // A rejection that nothing handles would end a real member. Node reports it only once the run is over.
  const rejections: unknown[] = [];
  const note = (error: unknown) => rejections.push(error);
  process.on('unhandledRejection', note);
  await world.timeline.run(() => new Story(world).tell(options?.script)).catch(note);
  await setImmediate();
  process.off('unhandledRejection', note);
  if (rejections.length === 0) return world.counts;
  const cause = rejections.at(-1) as Error;
  throw new Error(`seed ${seed}: ${cause.message}`, { cause });
}

/** With `only`, it passes over seeds that break other promises than that one. */
export async function simulateMany(
  firstSeed: number,
  runs: number,
  options?: Options & { script?: Script; only?: string },
) {
  const totals = noCounts();
  const passOver = (error: Error) => {
    const isOther =
      options?.only !== undefined && (error.cause as Partial<Broken>).invariant !== options.only;
    if (!isOther) throw error;
    return {};
  };
  for (let seed = firstSeed; seed < firstSeed + runs; seed++) {
    const counts: Partial<Counts> = await simulate(seed, options).catch(passOver);
    for (const [name, count] of Object.entries(counts)) totals[name as keyof Counts] += count;
  }
  return totals;
}
