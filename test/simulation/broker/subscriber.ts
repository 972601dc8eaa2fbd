// A service's subscription: a batch runs on one worker, which a poisonous message ends. The real Quarantine decides
// which message is to blame.
import { Quarantine, type RunOutcome } from '../../../runtime/rpc/messaging/quarantine.ts';
import type { SpareWorker } from '../../../runtime/rpc/workers/spare-worker.ts';
import type { Given } from './history.ts';
import { PopConsumer } from './pop-consumers.ts';

/** A simulated worker keeps nothing from one message to the next. */
const SPARE_WORKER = {
  isUsed: false,
  start: async () => true,
  stop: () => undefined,
} as unknown as SpareWorker;

export function isPoisonous(id: number) {
  return id % 7 === 3;
}

export class Subscriber extends PopConsumer {
  readonly #quarantine = new Quarantine({
    maxSpareWorkers: 2,
    createSpareWorker: () => SPARE_WORKER,
    reportPoison: () => this.world.counts.poisonFound++,
  });

  /** It renews its leases for as long as it has the messages, which a long lease stands for. */
  protected override chooseBatch() {
    return { maxCount: 16, invisibleMs: 30_000 };
  }

  protected override async consume(batch: readonly Given[]) {
    const sharedWorker: number[] = [];
    const handle = async (given: Given) => {
      const { id, attempt } = given;
      const run = async (spare?: SpareWorker): Promise<RunOutcome> => {
        const running = spare ? [] : sharedWorker;
        running.push(id);
        await this.client.pause(20);
        return running.some(isPoisonous) ? 'Interrupted' : 'Handled';
      };
      const delivery = {
        method: 'handle',
        messageId: String(id),
        attempt,
        signal: new AbortController().signal,
        run,
      };
      const outcome = await this.#quarantine.deliver(delivery);
      await this.settle(
        [given],
        ({ Handled: 'Ack', Failed: 'Fail', NotRun: 'Undelivered' } as const)[outcome],
      );
    };
    await Promise.all(batch.map(handle));
    await this.client.pause(300);
  }
}
