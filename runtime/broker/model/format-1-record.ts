import { DEFERRAL_BYTES, ENVELOPE_BYTES, Envelope, RecordType } from './layout.ts';
import { readDeferral, readMessage, toRecord, writeDeferral } from './message-record.ts';
import type { Deferral, NewMessage, Placement } from './message-record.ts';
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

const NO_BODY = new Uint8Array();

export function isFormat1Message(type: number): boolean {
  return type < RecordType.format && type in TYPES;
}

/** Returns today's record for a message of format 1, which does not have its topic's name. */
export function upgradeRecord(
  bytes: Buffer,
  position: number,
  nameOf: (topicId: number) => string = () => '',
): Buffer {
  const { type, message, deferral } = readFormat1(bytes, position);
  return withDeferral(toRecord(message, nameOf(message.topicId), type), deferral);
}

/** Leaves out the body and the topic's name, which cost most to convert and which no state or index needs. */
export function upgradeWithoutBody(bytes: Buffer, position: number): Buffer {
  const { type, message, deferral } = readFormat1(bytes, position);
  return withDeferral(toRecord({ ...message, body: NO_BODY }, '', type), deferral);
}

/** Returns a message as release 0.1 reads it in a delivery, where nothing checks its checksum. */
export function downgradeRecord(bytes: Buffer, position: number): Buffer {
  const type = recordType(bytes, position);
  const message = readMessage(bytes, position);
  const deferral = Buffer.alloc(type === RecordType.message ? 0 : DEFERRAL_BYTES);
  if (deferral.length > 0) {
    const { id, dueMs } = readDeferral(bytes, position);
    deferral.writeDoubleBE(dueMs, deferral.writeDoubleBE(id));
  }
  const { bornHost, properties, body } = message;
  const old = Buffer.concat([Buffer.alloc(At.bornHost), bornHost, properties, body, deferral]);
  old.writeUInt32BE(old.length, Envelope.size);
  old.writeUInt8(Number(Object.keys(TYPES).find((key) => TYPES[Number(key)] === type)), Envelope.type);
  old.writeUInt32BE(message.topicId, At.topicId);
  old.writeUInt32BE(message.queueId, At.queueId);
  old.writeDoubleBE(message.queueOffset, At.queueOffset);
  old.writeDoubleBE(message.storedAtMs, At.storedAtMs);
  old.writeDoubleBE(message.bornAtMs, At.bornAtMs);
  old.writeInt32BE(message.flag, At.flag);
  old.writeInt32BE(message.systemFlag, At.systemFlag);
  old.writeInt32BE(message.reconsumeTimes, At.reconsumeTimes);
  old.writeUInt16BE(properties.length, At.propertiesBytes);
  old.writeUInt8(bornHost.length, At.bornHostBytes);
  return old;
}

function readFormat1(
  bytes: Buffer,
  position: number,
): { type: RecordType; message: NewMessage & Placement; deferral: Deferral | undefined } {
  const type = TYPES[recordType(bytes, position)]!;
  const propertiesAt = position + At.bornHost + bytes.readUInt8(position + At.bornHostBytes);
  const bodyAt = propertiesAt + bytes.readUInt16BE(position + At.propertiesBytes);
  const hasDeferral = type !== RecordType.message;
  const bodyEnd = position + recordSize(bytes, position) - (hasDeferral ? DEFERRAL_BYTES : 0);
  const message = {
    topicId: bytes.readUInt32BE(position + At.topicId),
    queueId: bytes.readUInt32BE(position + At.queueId),
    queueOffset: bytes.readDoubleBE(position + At.queueOffset),
    storedAtMs: bytes.readDoubleBE(position + At.storedAtMs),
    bornAtMs: bytes.readDoubleBE(position + At.bornAtMs),
    flag: bytes.readInt32BE(position + At.flag),
    systemFlag: bytes.readInt32BE(position + At.systemFlag),
    reconsumeTimes: bytes.readInt32BE(position + At.reconsumeTimes),
    bornHost: bytes.subarray(position + At.bornHost, propertiesAt),
    properties: bytes.subarray(propertiesAt, bodyAt),
    body: bytes.subarray(bodyAt, bodyEnd),
  };
  const deferral = hasDeferral
    ? { id: bytes.readDoubleBE(bodyEnd), dueMs: bytes.readDoubleBE(bodyEnd + 8) }
    : undefined;
  return { type, message, deferral };
}

function withDeferral(record: Buffer, deferral: Deferral | undefined): Buffer {
  if (deferral) writeDeferral(record, deferral);
  return record;
}
