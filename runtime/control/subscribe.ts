import { z } from 'zod';

export const MAX_TOPIC_LENGTH = 127;
/** A group's name is shorter than a topic's, because its retry topic adds a prefix of 7 characters. */
export const MAX_GROUP_LENGTH = 120;

export function rocketMqName(maxLength: number): z.ZodString {
  return z
    .string()
    .max(maxLength)
    .regex(
      /^[-|A-Za-z0-9_][-%|A-Za-z0-9_]*$/,
      'use letters, digits, "-", "_", "|" and, after the first, "%"',
    );
}

/** The manifest and the module say in the same way what a method subscribes to. */
export const Subscribe = z.strictObject({
  topic: rocketMqName(MAX_TOPIC_LENGTH).describe("The topic's name in RocketMQ."),
  group: rocketMqName(MAX_GROUP_LENGTH)
    .optional()
    .describe('The consumer group. Left out, it is NAME-METHOD.'),
  tags: z
    .string()
    .max(4096)
    .optional()
    .describe('Only messages with one of these tags, such as `paid || refunded`.'),
  sql: z.string().max(4096).optional().describe('Only messages that match this SQL92 filter.'),
});
export type Subscribe = z.infer<typeof Subscribe>;

export const ONE_FILTER = {
  message: 'give tags or sql, not both',
  holds: ({ tags, sql }: Subscribe): boolean => tags === undefined || sql === undefined,
};

export function toSubscription(
  clusterName: string,
  method: string,
  subscribe: Subscribe,
): Subscribe & { method: string; group: string } {
  return {
    ...subscribe,
    group: subscribe.group ?? `${clusterName}-${method}`.replaceAll(/[^-%|\w]/g, '_'),
    method,
  };
}
