// A dead letter says in its properties why it failed. The broker writes them, and the CLI reads them.
import { z } from 'zod';
import { DEAD_LETTER_REASONS } from './dead-letter-reasons.ts';

export const DeadLetterReason = z.enum(DEAD_LETTER_REASONS);
export type DeadLetterReason = z.infer<typeof DeadLetterReason>;

export const DeadLetterProperty = { reason: 'SLUICE_DEAD_REASON', error: 'SLUICE_DEAD_ERROR' } as const;
export const MAX_ERROR_LENGTH = 500;

/** This says why the last try of a message failed. */
export const TryFailure = z.object({ reason: DeadLetterReason, error: z.string().optional() });
export type TryFailure = z.infer<typeof TryFailure>;

/** A dead letter of release 0.1 has no reason. */
export const DeadLetter = TryFailure.partial().extend({ tries: z.int(), at: z.string() });
export type DeadLetter = z.infer<typeof DeadLetter>;

export function describeDeadLetter(message: {
  readonly properties: Readonly<Record<string, string>>;
  readonly reconsumeTimes: number;
  readonly storedAtMs: number;
}): DeadLetter {
  const { properties, reconsumeTimes, storedAtMs } = message;
  return {
    reason: DEAD_LETTER_REASONS.find((reason) => reason === properties[DeadLetterProperty.reason]),
    error: properties[DeadLetterProperty.error],
    tries: reconsumeTimes,
    at: new Date(storedAtMs).toISOString(),
  };
}

/** Makes an error's text one line of a bounded length, with none of the characters that separate properties. */
export function boundError(text: string): string {
  const bounded = text.length > MAX_ERROR_LENGTH ? `${text.slice(0, MAX_ERROR_LENGTH - 1)}…` : text;
  return bounded.replaceAll(/\p{Cc}+/gu, ' ').toWellFormed();
}
