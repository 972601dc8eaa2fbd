// A cluster's history is a row of points that the operator makes. Members keep them without being able to read them.
import { z } from 'zod';

export const HISTORY_MS = 3_600_000;
export const HISTORY_STEP_MS = 5000;
export const MAX_ENTRY_LENGTH = 4096;
/** Entries travel in pages, so that a copy never holds up a failover's messages for long. */
export const HISTORY_PAGE_ENTRIES = 64;
/** This has room for an hour of the longest entries. */
export const MAX_HISTORY_BYTES = 3 * 2 ** 20;

/** The times are on the operator's wall clock, and `toMs` identifies a point. */
export const Span = z.object({ fromMs: z.int(), toMs: z.int() });
export type Span = z.infer<typeof Span>;

export const HistoryEntry = Span.extend({ data: z.base64().max(MAX_ENTRY_LENGTH) });
export type HistoryEntry = z.infer<typeof HistoryEntry>;

export const HistoryCommand = z.discriminatedUnion('name', [
  /** The answer is the span of each entry, the oldest first. */
  z.object({ name: z.literal('listHistory') }),
  /** The answer has the entries that end at these times. */
  z.object({ name: z.literal('readHistory'), times: z.array(z.int()).max(HISTORY_PAGE_ENTRIES) }),
  /** The answer is a `Kept`. The operator's time comes along, so that a member's own clock does not matter. */
  z.object({
    name: z.literal('keepHistory'),
    entries: z.array(HistoryEntry).max(HISTORY_PAGE_ENTRIES),
    nowMs: z.number(),
  }),
]);
export type HistoryCommand = z.infer<typeof HistoryCommand>;

/** A store that is full has dropped its oldest entries to make room, so it has no use for older ones. */
export const Kept = z.object({ isFull: z.boolean() });
export type Kept = z.infer<typeof Kept>;

export function isHistoryCommand(command: { readonly name: string }): command is HistoryCommand {
  return HistoryCommand.options.some(({ shape }) => shape.name.value === command.name);
}
