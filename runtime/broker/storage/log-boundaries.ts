import type { EpochStart } from '../model/log-history.ts';
import { RecordType, endsSnapshot, recordEpoch, recordText, recordType } from '../model/record.ts';
import type { RecordVisitor } from '../model/record.ts';
import { readSegmentRecord } from '../model/segment-record.ts';
import { VOLUME_FORMAT } from '../model/shard-state.ts';

/**
 * Returns a visitor that adds to these lists the epochs and segments that begin, and the snapshots that end, in its
 * records. It also raises the volume's format to theirs.
 */
export function collectBoundaries(
  epochs: EpochStart[],
  segmentStarts: number[],
  snapshots: number[] = [],
  volume = { format: 1 },
): RecordVisitor {
  return (bytes, position, offset) => {
    const type = recordType(bytes, position);
    if (type === RecordType.epoch) {
      epochs.push({ epoch: recordEpoch(bytes, position), offset, incarnation: recordText(bytes, position) });
    } else if (type === RecordType.segment) {
      segmentStarts.push(offset);
      const { epoch, format = 1 } = readSegmentRecord(bytes, position);
      if (epochs.length === 0) epochs.push(epoch);
      volume.format = Math.max(volume.format, format);
    } else if (type === RecordType.format) {
      volume.format = VOLUME_FORMAT;
    } else if (type === RecordType.snapshot && endsSnapshot(bytes, position)) {
      snapshots.push(offset);
    }
  };
}
