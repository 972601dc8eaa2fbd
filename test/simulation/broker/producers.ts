// Producers that behave as stock ones do: they repeat a send that fails, and answer checks of their transactions.
import type { TransactionEnd } from '../../../runtime/broker/model/client-calls.ts';
import { joinProperties, Property } from '../../../runtime/broker/model/properties.ts';
import { bundleOne, type SendBundle } from '../../../runtime/broker/model/send-bundle.ts';
import { Client, readDelivery } from './client.ts';
import type { Sent } from './history.ts';
import { type MessageKind, TOPIC } from './mix.ts';
import type { World } from './world.ts';

const BODIES = Buffer.alloc(
  256 * 1024,
  Uint8Array.from({ length: 251 }, (_, at) => at),
);
const BORN_HOST = new Uint8Array(8);

/** Neighbouring messages differ in every byte. */
export function bodyOf(id: number, bytes: number) {
  return BODIES.subarray(id & 0xff, (id & 0xff) + bytes);
}

export function toSend(
  topic: string,
  queueId: number,
  id: number,
  properties: Record<string, string> = {},
  bodyBytes = 1,
): SendBundle {
  const message = {
    flag: id,
    body: bodyOf(id, bodyBytes),
    properties: joinProperties(Object.entries(properties)),
    systemFlag: 0,
    bornAtMs: 0,
    bornHost: BORN_HOST,
    reconsumeTimes: 0,
  };
  return bundleOne({ topic, queueId, messages: [message], createQueues: 0, maxRetries: undefined });
}

export function factsOf({ name }: Client) {
  return { clientId: name, address: '', language: '', version: 0 };
}

export class Producer {
  readonly client: Client;
  readonly #world: World;
  readonly #kind: MessageKind;
  /** What became of each of its local transactions. */
  readonly #decisions = new Map<number, TransactionEnd['outcome']>();

  constructor(world: World, name: string, kind: MessageKind) {
    this.#world = world;
    this.#kind = kind;
    this.client = new Client(world, name, 'shop', kind === 'transaction' ? 'Remoting' : undefined);
    this.client.onPush = (push) => {
      if (push.kind !== 'checkTransaction') return;
      world.counts.transactionsChecked++;
      void this.#end(world.history.sent[readDelivery(push.prepared)[0]!.flag]!, push.id);
    };
  }

  async run() {
    const { client } = this;
    const { random, mix } = this.#world;
    while (client.isInStorm) {
      await this.#sendOne();
      await client.pause(random.chance(0.3) ? 1 : mix.sendGapMs);
    }
    // A master asks about a transaction only while a producer of its group is connected.
    while (this.#kind === 'transaction' && client.isRunning) {
      await client.call('heartbeat', {
        client: factsOf(client),
        producerGroups: [client.name],
        memberships: [],
      });
      await client.pause(1500);
    }
  }

  async #sendOne() {
    const { history, random, timeline, mix } = this.#world;
    const kind = this.#kind;
    const queueId = random.below(mix.queues);
    const key = kind === 'grouped' ? `${this.client.name}-${queueId}` : undefined;
    const sent: Sent = {
      id: history.sent.length,
      kind,
      key,
      bodyBytes: mix.maxBodyBytes > 65_536 && random.chance(0.7) ? 1 : random.below(mix.maxBodyBytes),
      notBeforeMs: 0,
      isAcknowledged: false,
      isMeant: true,
    };
    history.sent.push(sent);
    if (kind === 'transaction') return this.#transact(sent, queueId);
    const properties: Record<string, string> = key ? { [Property.messageGroup]: key } : {};
    if (kind === 'timer') {
      const delayMs = random.pick([5, 300, 2000, 8000, 20_000]);
      properties[Property.delayMs] = String(delayMs);
      sent.notBeforeMs = timeline.nowMs + delayMs;
    }
    await this.#send(sent, queueId, properties, key ? Infinity : 3);
  }

  async #send(sent: Sent, queueId: number, properties: Record<string, string>, maxTries: number) {
    const { counts } = this.#world;
    const request = toSend(TOPIC, queueId, sent.id, properties, sent.bodyBytes);
    for (let tries = 1; ; tries++) {
      const { value } = await this.client.call('send', request);
      if (value) {
        sent.isAcknowledged = true;
        counts.acknowledged++;
      }
      if (value || tries === maxTries || !this.client.isInStorm) return value;
      await this.client.pause(tries < 3 ? 5 : 400);
    }
  }

  async #transact(sent: Sent, queueId: number) {
    const { random } = this.#world;
    Object.assign(sent, { isMeant: false, notBeforeMs: Infinity });
    const properties = {
      [Property.isTransactional]: 'true',
      [Property.producerGroup]: this.client.name,
      [Property.firstCheckSeconds]: String(random.pick([0, 1, 6])),
    };
    const stored = await this.#send(sent, queueId, properties, 2);
    const decision = stored
      ? random.pick(['Commit', 'Commit', 'Commit', 'Rollback', 'Unknown'] as const)
      : 'Rollback';
    this.#decisions.set(sent.id, decision);
    sent.isMeant = decision === 'Commit';
    // Otherwise it has crashed, and says what it did only when it is asked.
    if (stored && random.chance(0.7)) await this.#end(sent, stored.logOffsets[0]!);
  }

  async #end(sent: Sent, id: number) {
    const outcome = this.#decisions.get(sent.id) ?? 'Unknown';
    if (outcome === 'Commit') sent.notBeforeMs = Math.min(sent.notBeforeMs, this.#world.timeline.nowMs);
    await this.client.call('endTransaction', { producerGroup: this.client.name, id, outcome });
  }
}
