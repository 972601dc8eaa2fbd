// Consumers by lease, with the calls that the gRPC front end makes for them.
import type { Settlement } from '../../../runtime/broker/model/client-calls.ts';
import { Client, isPassing } from './client.ts';
import { disturbConnection, hasTrouble, take } from './consumer.ts';
import type { Given } from './history.ts';
import type { World } from './world.ts';

const HOLD_MS = 10_000;

export class PopConsumer {
  readonly client: Client;
  protected readonly world: World;
  readonly #group: string;

  constructor(world: World, name: string, group: string) {
    this.world = world;
    this.#group = group;
    this.client = new Client(world, name, 'shop', 'Grpc');
  }

  async run(topic: string) {
    const { client } = this;
    const group = this.#group;
    while (client.isRunning) {
      disturbConnection(client);
      const call = await client.call('pop', {
        group,
        topic,
        filter: undefined,
        clientId: client.name,
        renewFor: undefined,
        confirms: true,
        ...this.chooseBatch(),
      });
      const batch = call.value ? take(client, call, call.value) : [];
      if (batch.length > 0) {
        void client.call('confirmDelivery', { group, topic, messages: batch.map(toReceipt) });
        await this.consume(batch);
      } else {
        const waited =
          call.isOk && (await client.call('awaitPop', { group, topic, filter: undefined, holdMs: HOLD_MS }));
        await client.pause(waited && waited.isOk ? 20 : 300);
      }
    }
  }

  protected chooseBatch() {
    const { random } = this.world;
    return { maxCount: random.pick([1, 3, 16]), invisibleMs: random.pick([300, 1000, 5000]) };
  }

  protected async consume(batch: readonly Given[]) {
    const { random } = this.world;
    const finished = batch.filter((given) => {
      if (!hasTrouble(this.client, 1)) return true;
      // With no word from it, it has crashed.
      const deed = random.pick([
        'Crash',
        'Crash',
        'Fail',
        'Fail',
        'Slow',
        'Slow',
        'Extend',
        'Undelivered',
        'DeadLetter',
      ] as const);
      if (deed === 'Slow' || deed === 'Extend') void this.#finishLate(given, deed === 'Extend');
      else if (deed !== 'Crash') void this.settle([given], deed);
      return false;
    });
    if (finished.length > 0) await this.settle(finished, 'Ack');
  }

  /** All the messages are of one pop. */
  protected async settle(batch: readonly Given[], outcome: Settlement['outcome'], invisibleMs?: number) {
    if (outcome === 'Ack') this.world.history.finished.push(...batch);
    const [first, ...also] = batch.map(toReceipt);
    const { group, topic } = batch[0]!.call.operation;
    for (let tries = 0; tries < 3 && this.client.isRunning; tries++) {
      const request = {
        group,
        topic,
        ...first!,
        outcome,
        invisibleMs,
        also: also.length > 0 ? also : undefined,
      };
      const pending = this.client.call('settle', request);
      const call = this.world.history.calls.at(-1) as Awaited<typeof pending>;
      for (const [index, given] of batch.entries()) given.settlements.push({ call, index });
      if (!isPassing(await pending)) return;
      await this.client.pause(100);
    }
  }

  async #finishLate(given: Given, extendsLease: boolean) {
    if (extendsLease) await this.settle([given], 'Extend', 2000);
    await this.client.pause(1000);
    await this.settle([given], 'Ack');
  }
}

function toReceipt({ queueId, offset, receipt }: Given) {
  return { queueId, offset, attempt: receipt };
}
