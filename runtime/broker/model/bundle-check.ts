import { CONTENT_LENGTHS_BYTES, Envelope, Head, RecordType, headBytes, uint32At } from './layout.ts';
import { MAX_BODY_BYTES } from './message-record.ts';
import { MAX_PROPERTIES_BYTES } from './properties.ts';
import { crcOf, recordSize } from './record.ts';
import { asBuffer, topicInRecords } from './send-bundle.ts';
import type { SendBundle } from './send-bundle.ts';

/** Throws unless a bundle from another member is well formed. Its records go into the log just as they are. */
export function checkBundle(bundle: SendBundle): void {
  const { queueIds, messageCounts } = bundle;
  const records = asBuffer(bundle.records);
  const topic = Buffer.from(topicInRecords(bundle));
  let isSound =
    queueIds.length > 0 && queueIds.length === messageCounts.length && queueIds.every(Number.isInteger);
  let position = 0;
  for (const count of messageCounts) {
    isSound &&= Number.isInteger(count) && count > 0;
    for (let left = count; isSound && left > 0; left--) {
      isSound = isLaidOut(records, position, topic);
      position += recordSize(records, position);
    }
  }
  if (!isSound || position !== records.length) throw new Error('a member has forwarded malformed sends');
}

function isLaidOut(records: Buffer, position: number, topic: Buffer): boolean {
  const end = position + recordSize(records, position);
  const bodyAt = position + headBytes(records, position);
  const bodyEnd = bodyAt + uint32At(records, position + Head.bodyBytes);
  const propertiesBytes = end - bodyEnd - CONTENT_LENGTHS_BYTES - topic.length;
  if (records[position + Envelope.type] !== RecordType.message || end > records.length) return false;
  if (bodyEnd - bodyAt > MAX_BODY_BYTES || propertiesBytes < 0 || propertiesBytes > MAX_PROPERTIES_BYTES)
    return false;
  if (records[bodyEnd] !== topic.length) return false;
  for (let at = 0; at < topic.length; at++) if (records[bodyEnd + 1 + at] !== topic[at]) return false;
  return (
    records.readUInt16BE(bodyEnd + 1 + topic.length) === propertiesBytes &&
    crcOf(records, bodyAt, end, 0) === uint32At(records, position + Head.contentChecksum)
  );
}
