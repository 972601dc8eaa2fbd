import type { BrokerSettings } from '../../control/settings.ts';

const MIB = 1024 * 1024;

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

export const NO_FREE_SPACE = 'the volume has too little free space';

export function describeFull({ capacityBytes }: Space, limitBytes: number, sizeBytes: number): string {
  const percent = Math.max(0, Math.round((100 * limitBytes) / capacityBytes));
  return capacityBytes < sizeBytes
    ? NO_FREE_SPACE
    : `the log would pass ${percent}% of spec.storage.size (${sizeBytes} bytes)`;
}
