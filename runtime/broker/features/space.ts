import type { BrokerSettings } from '../../control/settings.ts';

const MIB = 1024 * 1024;

/** The share of the capacity up to which each kind of write is taken. Trims and bookkeeping have the rest. */
export const FillLimit = {
  send: 0.9,
  /** This is for messages that the broker has taken already: timers that come due, retries and commits. */
  move: 0.95,
} as const;

export interface Space {
  readonly usedBytes: number;
  /** `spec.storage.size`, or less if the volume has less. */
  readonly capacityBytes: number;
}

export function reserveBytesFor(sizeBytes: number): number {
  return Math.floor(Math.min(8 * MIB, sizeBytes / 50));
}

/** What a store knows of its volume. */
export interface VolumeUse {
  readonly usedBytes: number;
  readonly freeBytes: number;
  readonly volume: { readonly reserveBytes: number };
}

/** The volume's reserve is not for messages. */
export function measureSpace(store: VolumeUse, { sizeBytes }: BrokerSettings['storage']): Space {
  const { usedBytes, freeBytes, volume } = store;
  return {
    usedBytes,
    capacityBytes: Math.min(sizeBytes, usedBytes + Math.max(0, freeBytes - volume.reserveBytes)),
  };
}

export function fits({ usedBytes, capacityBytes }: Space, limit: number, bytes: number): boolean {
  return usedBytes + bytes < capacityBytes * limit;
}

export const NO_FREE_SPACE = 'the volume has too little free space';

export function describeFull({ capacityBytes }: Space, limit: number, sizeBytes: number): string {
  return capacityBytes < sizeBytes
    ? NO_FREE_SPACE
    : `the log would pass ${limit * 100}% of spec.storage.size (${sizeBytes} bytes)`;
}
