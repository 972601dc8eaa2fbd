import { type Options, play } from '../seeds.ts';
import { tellStory } from './story.ts';
import { type Mix, World } from './world.ts';

/** Plays one seed, and rejects if a promise is broken. */
export async function simulate(seed: number, options?: Options<Mix>) {
  const world = new World(seed, options);
  await play(seed, world.timeline, () => tellStory(world));
  return world.counts;
}
