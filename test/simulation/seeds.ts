// Plays the seeds of a simulator, from a test or from the command line.
import { setImmediate } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import type { Broken } from './broken.ts';
import type { Timeline } from './timeline.ts';

export interface Options<Mix> {
  /** Replaces parts of what the seed draws. */
  readonly mix?: Partial<Mix>;
  /** Takes the lines of the run's transcript. */
  readonly print?: (line: string) => void;
  /** Passes over seeds that break other promises than this one. */
  readonly only?: string;
}

/** How often runs reached each of the things that they are meant to reach. */
type Counts = Record<string, number>;
type Simulate<Given> = (seed: number, options?: Given) => Promise<Counts>;

/** Rejects if the story breaks a promise. */
export async function play(seed: number, timeline: Timeline, story: () => Promise<void>) {
  // A rejection that nothing handles would end a real member. Node reports it only once the run is over.
  const rejections: unknown[] = [];
  const note = (error: unknown) => rejections.push(error);
  process.on('unhandledRejection', note);
  await timeline.run(story).catch(note);
  await setImmediate();
  process.off('unhandledRejection', note);
  const cause = rejections.at(-1) as Error | undefined;
  if (cause) throw new Error(`seed ${seed}: ${cause.message}`, { cause });
}

export async function playMany<Given extends Options<unknown>>(
  simulate: Simulate<Given>,
  firstSeed: number,
  runs: number,
  options?: Given,
) {
  const totals: Counts = {};
  const passOver = (error: Error) => {
    const isOther =
      options?.only !== undefined && (error.cause as Partial<Broken>).invariant !== options.only;
    if (!isOther) throw error;
    return {};
  };
  for (let seed = firstSeed; seed < firstSeed + runs; seed++) {
    const counts: Counts = await simulate(seed, options).catch(passOver);
    for (const [name, count] of Object.entries(counts)) totals[name] = (totals[name] ?? 0) + count;
  }
  return totals;
}

/**
 * `main.ts FIRST_SEED [COUNT]` prints what the seeds reached, or exits with 1 at the first broken promise. With
 * --transcript it prints all that happens, --mix JSON overrides what the seeds draw, and with --only NAME it looks for
 * one promise alone.
 */
export async function playFromCommandLine(simulate: Simulate<Options<object>>) {
  const { positionals, values } = parseArgs({
    allowPositionals: true,
    options: {
      transcript: { type: 'boolean' },
      mix: { type: 'string', default: '{}' },
      only: { type: 'string' },
    },
  });
  const [firstSeed = 0, count = 1] = positionals.map(Number);
  if (!Number.isSafeInteger(firstSeed) || !Number.isSafeInteger(count) || count < 1)
    throw new Error('give the first seed and the number of seeds as whole numbers');
  const print = values.transcript ? console.log : undefined;
  const options = { print, only: values.only, mix: JSON.parse(values.mix) as object };
  console.log(await playMany(simulate, firstSeed, count, options));
}
