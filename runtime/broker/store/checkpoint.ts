import { crc32 } from 'node:zlib';
import type { EpochStart } from '../model/log-history.ts';
import { readIfPresent } from '../storage/durable-file.ts';
import { recordChecksum } from '../model/record.ts';
import { readSound } from '../storage/recovery.ts';
import type { Segments } from '../storage/segments.ts';
import type { AcknowledgedState } from '../model/shard-state.ts';
import { decodeState, encodeState } from '../state/snapshot.ts';

/** The version seeds the checksum, so that release 0.1 rebuilds a later checkpoint from the log like a damaged one. */
const CHECKPOINT_VERSIONS = [2, 1];

/**
 * A checkpoint has the state just after a segment's first record. It saves replaying the whole log, and losing it loses
 * no data.
 */
export interface Checkpoint {
  readonly state: AcknowledgedState;
  readonly epochs: readonly EpochStart[];
  /** A checkpoint of format 1 says when the last timer of each sealed segment is due. */
  readonly lastDueTimes?: ReadonlyMap<number, number>;
}

/** A checkpoint has three lines: a checksum of the other two, the epochs and the state. */
export function encodeCheckpoint({ state, epochs }: Checkpoint): string {
  const content = `${JSON.stringify(epochs)}\n${encodeState(state)}`;
  return `${crc32(content, CHECKPOINT_VERSIONS[0])}\n${content}`;
}

/**
 * This says why there is no checkpoint to start from. One from before the log's start is `outdated`, which is no fault.
 */
export type NoCheckpoint = 'missing' | 'damaged' | 'outdated' | 'not of this log';

/** Returns the stored checkpoint, if it is whole and the log still has the record that it ends with. */
export async function readCheckpoint(path: string, segments: Segments): Promise<Checkpoint | NoCheckpoint> {
  const bytes = await readIfPresent(path);
  if (!bytes) return 'missing';
  const [checksum, epochs = '', text = ''] = String(bytes).split('\n');
  if (!CHECKPOINT_VERSIONS.some((version) => checksum === String(crc32(`${epochs}\n${text}`, version))))
    return 'damaged';
  const state = decodeState<'Acknowledged'>(text);
  const { segment } = state;
  if (segment.offset < segments.start) return 'outdated';
  const record = await readSound(segments, segment.offset, state.appliedOffset);
  if (record.length === 0 || recordChecksum(record, 0) !== segment.checksum) return 'not of this log';
  return { state, epochs: JSON.parse(epochs) as EpochStart[], lastDueTimes: readLastDueTimes(text) };
}

function readLastDueTimes(text: string): Map<number, number> {
  const { segments = [] } = JSON.parse(text) as { segments?: { offset: number; lastDueMs: number }[] };
  return new Map(segments.slice(0, -1).map(({ offset, lastDueMs }) => [offset, lastDueMs]));
}
