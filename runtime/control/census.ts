// A shard's master answers these commands about its topics, groups and users. Any other member answers with nothing.
import { z } from 'zod';

const amount = z.number().min(0);
const name = z.string().max(255);

export const MAX_ASKED_CONSUMERS = 256;

/** A consumer is one member of a group, with a topic that it reads. */
export const Consumer = z.object({ group: name, topic: name, clientId: name });
export type Consumer = z.infer<typeof Consumer>;

export const CensusCommand = z.discriminatedUnion('name', [
  /** A pod asks this of its own core when it is scraped. */
  z.object({ name: z.literal('census') }),
  z.object({ name: z.literal('lags'), consumers: z.array(Consumer).max(MAX_ASKED_CONSUMERS) }),
]);

/** This is how far a group is behind on a topic and on its own retries. */
export const Lag = z.object({
  /** The queues have had this many messages in all, so its growth is the rate at which they arrive. */
  arrived: amount,
  unconsumed: amount,
  /** These unconsumed messages have not been given to any consumer yet. */
  waiting: amount,
  /** An ordered group can consume only about this many of them at once. */
  maxAtOnce: amount.optional(),
});
export type Lag = z.infer<typeof Lag>;

/** The answer to `lags` has an entry for each consumer, which is null if the consumer is no member of its group. */
export const Lags = z.array(Lag.nullable()).max(MAX_ASKED_CONSUMERS);
export type Lags = z.infer<typeof Lags>;
