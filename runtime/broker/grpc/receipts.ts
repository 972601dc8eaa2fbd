import type { Intent } from '../../rocketmq/receipts.ts';
import type { Resource } from '../../rocketmq/wire.ts';
import type { LeaseReceipt } from '../model/client-calls.ts';
import { retryTopic } from '../model/names.ts';
import { ApiRefusal, nameOf } from './api.ts';

export interface Receipt {
  readonly intent: Intent;
  readonly isRetry: boolean;
  readonly shard: string;
  readonly queueId: number;
  readonly offset: number;
  /** The number that the master gave this delivery. */
  readonly attempt: number;
}

/** A request about a message that its consumer has received. */
export interface ByReceipt {
  readonly group?: Resource;
  readonly topic?: Resource;
  readonly receiptHandle?: string;
}

/** A client may settle through any member, so this must stay a form that members of release 0.1 read. */
const RECEIPT = /^(Extend|Fail|Undelivered) (own|retry) (\S+) (\d{1,4}) (\d{1,15}) (\d{1,9})$/;

export function writeReceipt({ intent, isRetry, shard, queueId, offset, attempt }: Receipt): string {
  return `${intent} ${isRetry ? 'retry' : 'own'} ${shard} ${queueId} ${offset} ${attempt}`;
}

export function readReceipt(handle = ''): Receipt {
  const [, intent, source, shard, queueId, offset, attempt] = RECEIPT.exec(handle) ?? [];
  if (!shard) throw new ApiRefusal('INVALID_RECEIPT_HANDLE', 'this broker never gave that receipt handle');
  return {
    intent: intent as Intent,
    isRetry: source === 'retry',
    shard,
    queueId: Number(queueId),
    offset: Number(offset),
    attempt: Number(attempt),
  };
}

export function leaseOf({ queueId, offset, attempt }: Receipt): LeaseReceipt {
  return { queueId, offset, attempt };
}

/** Returns the group, and the topic in which the receipt's message is. */
export function namesOf(request: ByReceipt, { isRetry }: Receipt): { group: string; topic: string } {
  const group = nameOf(request.group, 'group');
  return { group, topic: isRetry ? retryTopic(group) : nameOf(request.topic, 'topic') };
}
