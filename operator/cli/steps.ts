import { UserError } from '../platform/errors.ts';

/** Carries out a plan on one shard after another. If a step fails, the error says which ones are done. */
export async function doInSteps<Step extends { readonly shard: string; readonly topic: string }, Result>(
  steps: readonly Step[],
  perform: (step: Step) => Promise<Result>,
): Promise<Result[]> {
  const results: Result[] = [];
  for (const step of steps) {
    try {
      results.push(await perform(step));
    } catch (error) {
      if (!(error instanceof UserError) || results.length === 0) throw error;
      const done = steps.slice(0, results.length).map(({ topic, shard }) => `${topic} on ${shard}`);
      throw new UserError(
        `${error.message}\nIt was done for ${done.join(', ')}. Run the command again for the rest.`,
      );
    }
  }
  return results;
}
