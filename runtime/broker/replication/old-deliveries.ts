// Members of release 0.1 give and expect deliveries whose records have format 1.
import type { Delivery } from '../model/client-calls.ts';
import { downgradeRecord, upgradeRecord } from '../model/format-1-record.ts';
import { deliveredBytes, result } from '../model/messages.ts';
import type { Answer } from '../model/messages.ts';
import { visitRecords } from '../model/record.ts';
import { asBuffer } from '../model/send-bundle.ts';

export function fromOldDelivery(answer: Answer): Answer {
  return convert(answer, (bytes, at, topic) => upgradeRecord(bytes, at, () => topic));
}

export function toOldDelivery(answer: Answer): Answer {
  return convert(answer, downgradeRecord);
}

/** An answer that has no messages stays as it is. */
function convert(answer: Answer, change: (bytes: Buffer, at: number, topic: string) => Buffer): Answer {
  if (answer.type !== 'result' || deliveredBytes(answer) === 0) return answer;
  const delivery = answer.value as Delivery;
  const records: Buffer[] = [];
  visitRecords(asBuffer(delivery.records), 0, (bytes, at) => records.push(change(bytes, at, delivery.topic)));
  return result({ ...delivery, records: Buffer.concat(records) });
}
