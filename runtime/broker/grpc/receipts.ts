import type { Intent } from '../../rocketmq/receipts.ts';

export interface Receipt {
  readonly intent: Intent;
  readonly isRetry: boolean;
  readonly shard: string;
  readonly queueId: number;
  readonly offset: number;
  /** The number that the master gave this delivery. */
  readonly attempt: number;
}

/** A client may settle through any member, so this must stay a form that members of release 0.1 read. */
const RECEIPT = /^(Extend|Fail|Undelivered) (own|retry) (\S+) (\d{1,4}) (\d{1,15}) (\d{1,9})$/;

export function writeReceipt({ intent, isRetry, shard, queueId, offset, attempt }: Receipt): string {
  return `${intent} ${isRetry ? 'retry' : 'own'} ${shard} ${queueId} ${offset} ${attempt}`;
}

export function readReceipt(handle: string): Receipt | undefined {
  const [, intent, source, shard, ...numbers] = RECEIPT.exec(handle) ?? [];
  if (!shard) return undefined;
  const [queueId, offset, attempt] = numbers.map(Number) as [number, number, number];
  return { intent: intent as Intent, isRetry: source === 'retry', shard, queueId, offset, attempt };
}
