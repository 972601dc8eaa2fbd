import { DEFERRAL_BYTES, ENVELOPE_BYTES, RecordType } from './layout.ts';
import { toRecord, writeDeferral } from './message-record.ts';
import { recordSize, recordType } from './record.ts';

/**
 * Messages that release 0.1 stored keep their records for as long as they live, since a nearly full volume has no room
 * for larger ones. This maps their types to today's.
 */
const TYPES: Readonly<Record<number, RecordType>> = {
  3: RecordType.message,
  7: RecordType.timer,
  8: RecordType.prepared,
  9: RecordType.released,
  10: RecordType.committed,
};

/** The born host, the properties and the body follow these fields. All but a plain message then end in a deferral. */
const At = {
  topicId: ENVELOPE_BYTES,
  queueId: ENVELOPE_BYTES + 4,
  queueOffset: ENVELOPE_BYTES + 8,
  storedAtMs: ENVELOPE_BYTES + 16,
  bornAtMs: ENVELOPE_BYTES + 24,
  flag: ENVELOPE_BYTES + 32,
  systemFlag: ENVELOPE_BYTES + 36,
  reconsumeTimes: ENVELOPE_BYTES + 40,
  propertiesBytes: ENVELOPE_BYTES + 44,
  bornHostBytes: ENVELOPE_BYTES + 46,
  bornHost: ENVELOPE_BYTES + 47,
} as const;

export function isFormat1Message(type: number): boolean {
  return type < RecordType.format && type in TYPES;
}

/** Returns today's record for a message of format 1, which does not have its topic's name. */
export function upgradeRecord(
  bytes: Buffer,
  position: number,
  nameOf: (topicId: number) => string = () => '',
): Buffer {
  const old = bytes.subarray(position, position + recordSize(bytes, position));
  const type = TYPES[recordType(old, 0)]!;
  const propertiesAt = At.bornHost + old.readUInt8(At.bornHostBytes);
  const bodyAt = propertiesAt + old.readUInt16BE(At.propertiesBytes);
  const bodyEnd = old.length - (type === RecordType.message ? 0 : DEFERRAL_BYTES);
  const message = {
    topicId: old.readUInt32BE(At.topicId),
    queueId: old.readUInt32BE(At.queueId),
    queueOffset: old.readDoubleBE(At.queueOffset),
    storedAtMs: old.readDoubleBE(At.storedAtMs),
    bornAtMs: old.readDoubleBE(At.bornAtMs),
    flag: old.readInt32BE(At.flag),
    systemFlag: old.readInt32BE(At.systemFlag),
    reconsumeTimes: old.readInt32BE(At.reconsumeTimes),
    bornHost: old.subarray(At.bornHost, propertiesAt),
    properties: old.toString('utf8', propertiesAt, bodyAt),
    body: old.subarray(bodyAt, bodyEnd),
  };
  const record = toRecord(message, nameOf(message.topicId), type);
  if (bodyEnd < old.length)
    writeDeferral(record, { id: old.readDoubleBE(bodyEnd), dueMs: old.readDoubleBE(bodyEnd + 8) });
  return record;
}
