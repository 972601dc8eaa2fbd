import { z } from 'zod';
import type { Quota } from '../../runtime/control/settings.ts';
import { bytesBetween, durationBetween, parseBytes } from './units.ts';

export const MAX_PATTERNS = 64;

export function patterns(description: string): z.ZodOptional<z.ZodArray<z.ZodString>> {
  return z
    .array(
      z
        .string()
        .max(255)
        .regex(/^[-%|*A-Za-z0-9_]+$/, 'write a name, with * for any text'),
    )
    .max(MAX_PATTERNS)
    .optional()
    .describe(`${description} \`*\` stands for any text.`);
}

const rate = bytesBetween('1Ki', '1Ti').optional();

export const Rates = z.strictObject({
  publishBytesPerSecond: rate.describe('What may be sent to each shard.'),
  consumeBytesPerSecond: rate.describe('What may be read from each shard.'),
});
export type Rates = z.infer<typeof Rates>;
export const RATES = Rates.keyof().options;

/** A BrokerUser and an entry of `spec.auth.users` have these fields in common. */
export const rightFields = {
  publish: patterns('The topics that it may send to.'),
  subscribe: patterns('The topics that it may consume and query.'),
  administer: patterns('The topics that it may purge and manage, and also send to and consume.'),
  quota: Rates.optional().describe('The most that its clients may send and read together.'),
};

export const KeyOverlap = durationBetween('0s', '720h');

export function toQuota(rates: Rates = {}): Quota | undefined {
  const given = RATES.flatMap((it) =>
    rates[it] === undefined ? [] : [[it, parseBytes(rates[it])] as const],
  );
  return given.length > 0 ? Object.fromEntries(given) : undefined;
}
