import { z } from 'zod';

export const MAX_PROFILE_MS = 300_000;
export const MAX_HOT_SPOTS = 20;

/** Code that is built into Node or V8 has no file. */
export const CodePlace = z.object({
  function: z.string(),
  file: z.string().optional(),
  line: z.int().optional(),
});
export type CodePlace = z.infer<typeof CodePlace>;

/** A spot is where a thread was. If that is in a library, `calledFrom` is the nearest of the module's own functions. */
export const Spot = CodePlace.extend({ calledFrom: CodePlace.optional() });
export type Spot = z.infer<typeof Spot>;

/** `ms` is the time in the function itself, and its line is the one that took most of that. */
export const HotSpot = Spot.extend({ ms: z.number() });
export type HotSpot = z.infer<typeof HotSpot>;

export const CpuSummary = z.object({
  durationMs: z.number(),
  busyMs: z.number(),
  hotSpots: z.array(HotSpot),
});
export type CpuSummary = z.infer<typeof CpuSummary>;

export const ProfileCommand = z.discriminatedUnion('name', [
  z.object({
    name: z.literal('cpuProfile'),
    worker: z.string(),
    durationMs: z.number().positive().max(MAX_PROFILE_MS),
  }),
  z.object({ name: z.literal('heapSnapshot'), worker: z.string(), isForced: z.boolean() }),
  z.object({ name: z.literal('profileChunk'), id: z.uuid(), offset: z.int().min(0) }),
  /** This ends the member's CPU profiles early, and each is answered with what it has. */
  z.object({ name: z.literal('finishProfiles') }),
  z.object({ name: z.literal('busyCode') }),
]);
export type ProfileCommand = z.infer<typeof ProfileCommand>;

export function isProfileCommand(command: { name: string }): command is ProfileCommand {
  return ProfileCommand.options.some(({ shape }) => shape.name.value === command.name);
}

/** The commands `cpuProfile` and `heapSnapshot` answer with this. `profileChunk` then reads the file. */
export const Profile = z.object({ id: z.string(), bytes: z.int(), summary: CpuSummary.optional() });
export type Profile = z.infer<typeof Profile>;

/** The command `busyCode` answers with one of these for each blocked worker, or else for the busiest. */
export const BusyCode = z.object({
  worker: z.string(),
  blockedAt: Spot.optional(),
  summary: CpuSummary.optional(),
});
export type BusyCode = z.infer<typeof BusyCode>;

export function describeSpot(spot: Spot): string {
  const describe = ({ function: name, file, line }: CodePlace): string =>
    file === undefined ? name : `${name} (${file}:${line})`;
  return spot.calledFrom
    ? `${describe(spot.calledFrom)}, which calls into ${describe(spot)}`
    : describe(spot);
}

/** Adds up the times of the same functions, and returns the hottest first. */
export function joinHotSpots(spots: readonly HotSpot[]): HotSpot[] {
  return [...Map.groupBy(spots, (spot) => describeSpot(spot)).values()]
    .map((same) => ({ ...same[0]!, ms: same.reduce((sum, { ms }) => sum + ms, 0) }))
    .sort((a, b) => b.ms - a.ms)
    .slice(0, MAX_HOT_SPOTS);
}
