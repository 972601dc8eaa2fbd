// Consumers by offset, as the remoting clients are. They commit offsets, send failed messages back, and take locks.
import type { QueueName } from '../../../runtime/broker/model/client-calls.ts';
import { retryTopic } from '../../../runtime/broker/model/names.ts';
import { Client, type Outcome } from './client.ts';
import { disturbConnection, hasTrouble, take } from './consumer.ts';
import type { Given } from './history.ts';
import { TOPIC } from './mix.ts';
import { factsOf } from './producers.ts';
import type { World } from './world.ts';

const EVERY_MESSAGE = { language: 'Tag', expression: '*' } as const;
/** A stock client trusts a lock for this long after it asked for it. */
export const LOCK_TRUST_MS = 30_000;

export class PullConsumer {
  readonly client: Client;
  readonly #world: World;
  readonly #group: string;
  /** Its last heartbeat was on this connection. */
  #joinedOn = 0;

  constructor(world: World, name: string, group: string) {
    this.#world = world;
    this.#group = group;
    this.client = new Client(world, name, 'shop', 'Remoting');
  }

  /** Consumes a queue that is its own. After each crash it goes on from its group's offset. */
  async run(queue: QueueName) {
    while (this.client.isRunning)
      await this.#consume(
        queue,
        this.#world.random.pick([1000, 15_000]),
        () => !hasTrouble(this.client, 0.3),
      );
  }

  /** Takes turns at a queue with the other members of its group. */
  async runWithLock(queue: QueueName) {
    const { client } = this;
    const { timeline, random, counts } = this.#world;
    const request = { group: this.#group, clientId: client.name, queues: [queue] };
    while (client.isRunning) {
      const { value, startMs } = await client.call('lock', request);
      if (value?.length) {
        counts.locks++;
        const untilMs = startMs + random.between(500, 3000);
        await this.#consume(queue, 1000, () => timeline.nowMs < untilMs);
        if (!hasTrouble(client, 1)) await client.call('unlock', request);
      }
      await client.pause(800);
    }
  }

  async #consume(queue: QueueName, holdMs: number, goesOn: () => boolean) {
    const { client } = this;
    const { random, counts } = this.#world;
    const name = { group: this.#group, ...queue };
    this.#join();
    let { value: offset } = await client.call('committed', { ...name, zeroIfYoung: true });
    if (offset === undefined) return client.pause(400);
    counts.offsetsRead++;
    while (client.isRunning && goesOn()) {
      disturbConnection(client);
      this.#join();
      const commitOffset: number | undefined = random.chance(0.5) ? offset : undefined;
      const request = { offset, commitOffset, holdMs, maxCount: random.pick([1, 32]), maxBytes: 2 ** 20 };
      const call: Outcome<'pull'> = await client.call('pull', {
        ...name,
        ...request,
        filter: EVERY_MESSAGE,
        filterVersion: 0,
      });
      const batch = call.value ? take(client, call, call.value) : [];
      for (const given of batch) await this.#handle(given);
      offset = call.value?.nextOffset ?? offset;
      if (batch.length === 0) await client.pause(call.isOk ? 20 : 400);
      else if (random.chance(0.5)) await client.call('commit', { ...name, offset });
    }
  }

  /** A message that the broker does not take back is handled again in place. */
  async #handle(given: Given) {
    const { mix, history } = this.#world;
    const { group, logOffset } = given;
    const retry = { group, logOffset, delayLevel: 1, maxRetries: mix.maxRetries, originId: '' };
    const isSentBack =
      group === 'pull' && hasTrouble(this.client, 1) && (await this.client.call('retry', retry)).isOk;
    if (!isSentBack) history.finished.push(given);
  }

  #join() {
    const { client } = this;
    if (this.#joinedOn === client.connections && client.isConnected) return;
    const group = this.#group;
    const subscriptions = [TOPIC, retryTopic(group)].map((topic) => ({
      topic,
      version: 1,
      ...EVERY_MESSAGE,
    }));
    const memberships = [{ group, isBroadcast: false, consumeType: '', startsFrom: '', subscriptions }];
    void client.call('heartbeat', { client: factsOf(client), producerGroups: [], memberships });
    this.#joinedOn = client.connections;
  }
}
