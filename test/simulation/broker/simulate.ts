import { type Options, play, playMany } from '../seeds.ts';
import type { Mix } from './mix.ts';
import { type Script, Story } from './story.ts';
import { World } from './world.ts';

type Staging = Options<Mix> & { readonly script?: Script };

/** Plays one seed, and rejects if a promise is broken. */
export async function simulate(seed: number, options?: Staging) {
  const world = new World(seed, options);
  await play(seed, world.timeline, () => new Story(world).tell(options?.script));
  return world.counts;
}

export function simulateMany(firstSeed: number, runs: number, options?: Staging) {
  return playMany(simulate, firstSeed, runs, options);
}
