// Starts the clients that a seed has drawn.
import { retryTopic } from '../../../runtime/broker/model/names.ts';
import type { Administrator } from './administrator.ts';
import type { Client } from './client.ts';
import { runHog } from './hog.ts';
import { type Group, TOPIC } from './mix.ts';
import { PopConsumer } from './pop-consumers.ts';
import { Producer } from './producers.ts';
import { PullConsumer } from './pull-consumers.ts';
import { Subscriber } from './subscriber.ts';
import type { World } from './world.ts';

interface Running {
  readonly client: Client;
  readonly loops: readonly Promise<void>[];
}

/** Starts all but the consumers. */
export function startWriters(world: World, administrator: Administrator) {
  const { mix } = world;
  const producers = mix.producers.map((kind, at): Running => {
    const producer = new Producer(world, `producer${at}`, kind);
    return { client: producer.client, loops: [producer.run()] };
  });
  const loops = [administrator.run(), ...(mix.hasHog ? [runHog(world)] : [])];
  return watch(world, [...producers, { client: administrator.client, loops }]);
}

export function startConsumers(world: World, administrator: Administrator) {
  const consumers = world.mix.groups.flatMap((group) => {
    const length = { pop: 1 + world.random.below(2), subscribe: 1, pull: 1, lock: 2 }[group];
    const retries = administrator.readsRetries(group) ? [retryTopic(group)] : [];
    return Array.from({ length }, (_, at) => startConsumer(world, `${group}${at}`, group, retries));
  });
  return watch(world, consumers);
}

function watch({ timeline }: World, all: readonly Running[]) {
  for (const loop of all.flatMap((it) => it.loops)) loop.catch((error: unknown) => timeline.fail(error));
  return all.map(({ client }) => client);
}

function startConsumer(world: World, name: string, group: Group, retryTopics: readonly string[]): Running {
  if (group === 'pop' || group === 'subscribe') {
    const consumer = new (group === 'pop' ? PopConsumer : Subscriber)(world, name, group);
    return { client: consumer.client, loops: [TOPIC, ...retryTopics].map((topic) => consumer.run(topic)) };
  }
  const consumer = new PullConsumer(world, name, group);
  const queues = [
    ...Array.from({ length: world.mix.queues }, (_, queueId) => ({ topic: TOPIC, queueId })),
    ...retryTopics.map((topic) => ({ topic, queueId: 0 })),
  ];
  const loops = queues.map((queue) => (group === 'lock' ? consumer.runWithLock(queue) : consumer.run(queue)));
  return { client: consumer.client, loops };
}
