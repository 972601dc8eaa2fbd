/** This file names every byte of a record. Numbers are big-endian. */

export const RecordType = {
  epoch: 1,
  barrier: 2,
  change: 4,
  segment: 5,
  snapshot: 6,
  /** From this record on, the log has volume format 2. */
  format: 11,
  message: 12,
  timer: 13,
  prepared: 14,
  released: 15,
  committed: 16,
} as const;
export type RecordType = (typeof RecordType)[keyof typeof RecordType];

/** Every record begins with an envelope. */
export const Envelope = {
  /** u32. It depends on the record's log offset, so a record is sound only under its own id. */
  checksum: 0,
  /** u32, the envelope included. */
  size: 4,
  /** u32 */
  epoch: 8,
  /** u8 */
  type: 12,
} as const;
export const ENVELOPE_BYTES = 13;

/**
 * A message record has a head and then its content. The content is the body, the topic after its u8 length and the
 * properties after their u16 length, just as the answer to a pull has them.
 */
export const Head = {
  /** u8, of `Trait` bits. */
  traits: 13,
  /** u16. This field and the next three are the placement, which only the master's core can fill in. */
  queueId: 14,
  /** u32 */
  topicId: 16,
  /** f64 */
  queueOffset: 20,
  /** f64 */
  storedAtMs: 28,
  /** f64 */
  bornAtMs: 36,
  /** i32 */
  flag: 44,
  /** i32 */
  systemFlag: 48,
  /** i32 */
  reconsumeTimes: 52,
  /** u32, the CRC-32 of the body, which clients are given. */
  bodyChecksum: 56,
  /** u32, the CRC-32 of the content. The envelope's checksum covers only the head, and so this number. */
  contentChecksum: 60,
  /** u32, or 0 if there is no tag. */
  tagHash: 64,
  /** u32, or 0 if there is no unique key. */
  uniqueKeyHash: 68,
  /** u32 */
  bodyBytes: 72,
  /** An IP address and an i32 port. In every record but a plain message, a deferral follows. */
  bornHost: 76,
} as const;

/** A message with `mayDefer` has a property that could ask for a delay or a transaction. */
export const Trait = { hasKeys: 1, hasIpv6Host: 2, mayDefer: 4 } as const;
export const IPV4_HOST_BYTES = 8;
export const IPV6_HOST_BYTES = 20;
/** A deferral has an id and a due time, each an f64. */
export const DEFERRAL_BYTES = 16;
/** The lengths of the topic and of the properties take this much of the content. */
export const CONTENT_LENGTHS_BYTES = 3;

export function isMessage(type: number): boolean {
  return type >= RecordType.message && type <= RecordType.committed;
}

export function bornHostBytes(bytes: Uint8Array, position: number): number {
  return bytes[position + Head.traits]! & Trait.hasIpv6Host ? IPV6_HOST_BYTES : IPV4_HOST_BYTES;
}

export function headBytes(bytes: Uint8Array, position: number): number {
  const deferralBytes = bytes[position + Envelope.type] === RecordType.message ? 0 : DEFERRAL_BYTES;
  return Head.bornHost + bornHostBytes(bytes, position) + deferralBytes;
}

/** Reads an i32 without Buffer's check of the position, which would cost more than the read. */
export function int32At(bytes: Uint8Array, at: number): number {
  return (bytes[at]! << 24) | (bytes[at + 1]! << 16) | (bytes[at + 2]! << 8) | bytes[at + 3]!;
}

export function uint32At(bytes: Uint8Array, at: number): number {
  return int32At(bytes, at) >>> 0;
}

export function setInt32At(bytes: Uint8Array, at: number, value: number): void {
  bytes[at] = value >> 24;
  bytes[at + 1] = value >> 16;
  bytes[at + 2] = value >> 8;
  bytes[at + 3] = value;
}
