// A client that fills the shard's state until it is refused, and then goes away and leaves it so.
import { Property } from '../../../runtime/broker/model/properties.ts';
import { Client } from './client.ts';
import { toSend } from './producers.ts';
import type { World } from './world.ts';

/** The id of messages that no invariant is about. */
export const UNTRACKED = -1;
const AT_ONCE = 20;
const MAX_CALLS = 400;

export async function runHog(world: World) {
  const way = world.random.below(4);
  // The last way fills the state from one topic of the user whose other topics must go on.
  const client = new Client(world, 'hog', way === 3 ? 'shop' : 'hog');
  const send = (topic: string, properties?: Record<string, string>) =>
    client.call('send', { ...toSend(topic, 0, UNTRACKED, properties), createQueues: 1 });
  const longName = (serial: number) => `hog${serial}`.padEnd(110, 'x');
  const grow = [
    () => send('hog', { [Property.isTransactional]: 'true', [Property.producerGroup]: 'p'.repeat(250) }),
    (serial: number) => send(longName(serial)),
    (serial: number) =>
      client.call('commit', { group: longName(serial), topic: 'hog', queueId: 0, offset: 0 }),
  ][way % 3]!;
  await send('hog');
  for (let made = 0; made < MAX_CALLS && client.isInStorm; made += AT_ONCE) {
    const outcomes = await Promise.all(Array.from({ length: AT_ONCE }, (_, at) => grow(made + at)));
    if (outcomes.some(({ isOk }) => isOk)) continue;
    // With the shard in good health, only a limit can have refused them all.
    const isAtLimit = (await send('hog')).isOk && outcomes.every(({ answer }) => answer);
    if (isAtLimit && world.counts.limitsReached++ > 0) break;
    await client.pause(1200);
  }
  client.close();
}
