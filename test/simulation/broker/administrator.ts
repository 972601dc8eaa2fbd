// The administrator makes the topics and groups, deletes them under their clients, and redrives dead letters.
import { retryTopic } from '../../../runtime/broker/model/names.ts';
import { DEFAULT_GROUP_SETTINGS } from '../../../runtime/broker/model/shard-state.ts';
import { withQueues } from '../../../runtime/broker/model/topic-settings.ts';
import { Client } from './client.ts';
import { TOPIC } from './mix.ts';
import type { World } from './world.ts';

export const PROBE_TOPIC = 'probes';

export class Administrator {
  readonly client: Client;
  readonly #world: World;

  constructor(world: World) {
    this.#world = world;
    this.client = new Client(world, 'admin', 'admin');
  }

  /** Every group subscribes before the first send, so that no message is deleted before it has read it. */
  async setUp() {
    const { groups, queues } = this.#world.mix;
    await this.client.insist('setTopic', { name: PROBE_TOPIC, settings: withQueues(1) });
    await this.restore();
    const places = groups.flatMap((group) => [
      ...Array.from({ length: queues }, (_, queueId) => ({ group, topic: TOPIC, queueId })),
      ...(this.readsRetries(group) ? [{ group, topic: retryTopic(group), queueId: 0 }] : []),
    ]);
    await Promise.all(places.map((place) => this.client.insist('commit', { ...place, offset: 0 })));
  }

  readsRetries(group: string) {
    return group === 'pull' || (group === 'pop' && this.#world.mix.redrives);
  }

  /** Makes whatever is missing. */
  async restore() {
    const { groups, queues, maxRetries } = this.#world.mix;
    const settings = { ...DEFAULT_GROUP_SETTINGS, maxRetries };
    await Promise.all([
      this.client.insist('setTopic', { name: TOPIC, settings: withQueues(queues) }),
      ...groups.map((name) => this.client.insist('setGroup', { name, settings })),
    ]);
  }

  async run() {
    const { client } = this;
    const { mix, random, counts } = this.#world;
    while (mix.remakes || mix.redrives) {
      await client.pause(1200);
      if (!client.isInStorm) return;
      const group = random.pick(mix.groups.filter((it) => this.readsRetries(it)));
      if (mix.redrives && group)
        counts.redriven += (await client.call('redrive', { group, maxCount: 4 })).value?.count ?? 0;
      if (mix.remakes) await this.#remake();
    }
  }

  async #remake() {
    const { client } = this;
    const { mix, random, counts } = this.#world;
    if (random.chance(0.75))
      counts.topicsRemade += Number((await client.call('deleteTopic', { name: TOPIC })).isOk);
    else
      counts.groupsRemade += Number(
        (await client.call('deleteGroup', { name: mix.groups[0]!, keepsOffsets: false })).isOk,
      );
    await this.restore();
  }
}
