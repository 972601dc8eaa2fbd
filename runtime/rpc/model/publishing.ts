import { randomBytes } from 'node:crypto';
import { z } from 'zod';

const Options = z.strictObject({
  tag: z.string().optional(),
  keys: z.array(z.string()).optional(),
  messageGroup: z.string().optional(),
  delayMs: z.int().min(0).optional(),
  properties: z.record(z.string(), z.string()).optional(),
});

/** Checks the options that a handler gave to `publish`. */
export function readPublishOptions(json: string): z.infer<typeof Options> {
  const { data, error } = Options.safeParse(JSON.parse(json));
  if (error) throw new Error(z.prettifyError(error));
  return data;
}

export function createMessageId(): string {
  return randomBytes(16).toString('hex').toUpperCase();
}
