import type { Status } from '../../rocketmq/wire.ts';
import type { LeaseReceipt } from '../model/client-calls.ts';
import { ApiRefusal, OK, overallStatus, statusOf } from './api.ts';
import type { Gateway, Sender } from './gateway.ts';
import { JointCalls } from './joint-calls.ts';
import { type ByReceipt, leaseOf, namesOf, readReceipt } from './receipts.ts';
import { settleAll } from './settling.ts';

const MAX_ACKS = 1024;

interface AckEntry {
  readonly messageId?: string;
  readonly receiptHandle?: string;
}

interface AckRequest extends ByReceipt {
  readonly entries: readonly AckEntry[];
}

interface AckTerms {
  readonly user: string;
  readonly shard: string;
  readonly group: string;
  readonly topic: string;
}

/** Serves acknowledgements. The receipts of each shard and topic that come together go to their master in one call. */
export class Acknowledging {
  readonly #calls: JointCalls<AckTerms, LeaseReceipt, undefined>;

  constructor(gateway: Gateway) {
    this.#calls = new JointCalls({
      isAlike: (a, b) =>
        a.user === b.user && a.shard === b.shard && a.group === b.group && a.topic === b.topic,
      mayGoLater: () => true,
      run: ({ user, shard, group, topic }, receipts, call) =>
        settleAll(gateway, { group, topic, outcome: 'Ack' }, receipts, { user, shard, call }),
    });
  }

  async ack(request: AckRequest, sender: Sender): Promise<object> {
    if (request.entries.length > MAX_ACKS)
      throw new ApiRefusal('BAD_REQUEST', `a request acknowledges at most ${MAX_ACKS} messages`);
    const entries = await Promise.all(request.entries.map((entry) => this.#ackOne(request, entry, sender)));
    return { status: overallStatus(entries), entries };
  }

  async #ackOne(
    request: AckRequest,
    { messageId, receiptHandle }: AckEntry,
    { user, call }: Sender,
  ): Promise<AckEntry & { status: Status }> {
    try {
      const receipt = readReceipt(receiptHandle);
      const { group, topic } = namesOf(request, receipt);
      const error = await this.#calls.add(
        { user, shard: receipt.shard, group, topic },
        leaseOf(receipt),
        call,
      );
      return { messageId, receiptHandle, status: error ? statusOf(error) : OK };
    } catch (error) {
      return { messageId, receiptHandle, status: statusOf(error) };
    }
  }
}
