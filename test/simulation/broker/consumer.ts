// What pop and pull consumers share.
import type { Delivery, Popped } from '../../../runtime/broker/model/client-calls.ts';
import { Broken } from '../broken.ts';
import { type Client, readDelivery } from './client.ts';
import type { Call, Given } from './history.ts';
import { bodyOf } from './producers.ts';

/** Notes in the history that the messages of an answer have reached their consumer. */
export function take({ world }: Client, call: Call<'pop' | 'pull'>, delivery: Delivery & Partial<Popped>) {
  const messages = readDelivery(delivery);
  for (const { flag: id, body } of messages)
    if (!bodyOf(id, world.history.sent[id]!.bodyBytes).equals(body))
      throw new Broken('wrong read', `message ${id} is delivered with another body`);
  const given = messages.map(({ flag, topicId, queueId, queueOffset, logOffset }, at): Given => ({
    id: flag,
    group: call.operation.group,
    call,
    topicId,
    queueId,
    offset: queueOffset,
    logOffset,
    attempt: delivery.attempts?.[at] ?? 0,
    receipt: delivery.receipts?.[at] ?? 0,
    settlements: [],
  }));
  world.history.given.push(...given);
  world.counts.delivered += given.length;
  world.counts.redelivered += given.filter(({ attempt }) => attempt > 1).length;
  return given;
}

/** Tells whether a consumer misbehaves now. `share` is this kind's part of all its trouble. */
export function hasTrouble({ world, isInStorm }: Client, share: number) {
  return isInStorm && world.random.chance(world.mix.trouble * share);
}

/** Now and then a consumer stops reading its connection, or closes it with calls open. */
export function disturbConnection(client: Client) {
  const { random, timeline } = client.world;
  if (hasTrouble(client, 0.1)) client.stall(random.between(100, 2500));
  if (hasTrouble(client, 0.1)) timeline.timer(random.between(0, 100), () => client.close());
}
