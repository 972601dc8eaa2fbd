import type { BrokerSettings } from '../../control/settings.ts';
import type { Store } from '../state/store.ts';

const MIB = 1024 * 1024;
const MAX_SEGMENT_BYTES = 64 * MIB;
const MIN_SEGMENT_BYTES = 16 * 1024;
/** The last 5% must hold a segment's timers while they are copied forward. */
const SEGMENTS_PER_VOLUME = 64;

/** The share of the capacity up to which each kind of write is taken. Trims have the rest. */
export const FillLimit = {
  send: 0.9,
  /** Timers that come due, retries and commits: messages that the broker has taken already. */
  move: 0.95,
  /** Offsets, members and locks. */
  bookkeeping: 0.98,
} as const;

export interface Space {
  readonly usedBytes: number;
  /** `spec.storage.size`, or less if the volume has less. */
  readonly capacityBytes: number;
}

export function reserveBytesFor(sizeBytes: number): number {
  return Math.floor(Math.min(8 * MIB, sizeBytes / 50));
}

/** Only bookkeeping may count on the volume's reserve. */
export function measureSpace(
  store: Store,
  { sizeBytes }: BrokerSettings['storage'],
  withReserve = false,
): Space {
  const { usedBytes, freeBytes, volume } = store;
  const usable = Math.max(0, freeBytes - (withReserve ? 0 : volume.reserveBytes));
  return { usedBytes, capacityBytes: Math.min(sizeBytes, usedBytes + usable) };
}

export function fits({ usedBytes, capacityBytes }: Space, limit: number, bytes: number): boolean {
  return usedBytes + bytes < capacityBytes * limit;
}

export function segmentBytesFor({ capacityBytes }: Space): number {
  return Math.max(MIN_SEGMENT_BYTES, Math.min(MAX_SEGMENT_BYTES, capacityBytes / SEGMENTS_PER_VOLUME));
}

export function describeFull({ capacityBytes }: Space, sizeBytes: number): string {
  return capacityBytes < sizeBytes
    ? 'the volume has too little free space'
    : `the log has reached ${FillLimit.send * 100}% of spec.storage.size (${sizeBytes} bytes)`;
}
