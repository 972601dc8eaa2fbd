import { setImmediate } from 'node:timers/promises';
import { Story } from './story.ts';
import { type Counts, noCounts, type Options, World } from './world.ts';

/** Plays one seed, and rejects if a promise is broken. */
export async function simulate(seed: number, options?: Options) {
  const world = new World(seed, options);
  // A rejection that nothing handles would end a real member. Node reports it only once the run is over.
  const rejections: unknown[] = [];
  const note = (error: unknown) => rejections.push(error);
  process.on('unhandledRejection', note);
  await world.timeline.run(() => new Story(world).tell()).catch(note);
  await setImmediate();
  process.off('unhandledRejection', note);
  if (rejections.length === 0) return world.counts;
  const cause = rejections.at(-1) as Error;
  throw new Error(`seed ${seed}: ${cause.message}`, { cause });
}

export async function simulateMany(firstSeed: number, runs: number, options?: Options) {
  const totals = noCounts();
  for (let seed = firstSeed; seed < firstSeed + runs; seed++)
    for (const [name, count] of Object.entries(await simulate(seed, options)))
      totals[name as keyof Counts] += count;
  return totals;
}
