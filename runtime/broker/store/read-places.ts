import type { Place } from '../index/lists.ts';
import { ENVELOPE_BYTES, MAX_RECORD_BYTES, inspectRecord, recordSize } from '../model/record.ts';
import type { LoggedRecord } from '../model/record.ts';
import type { Catalog } from '../storage/catalog.ts';
import type { Log } from '../storage/log.ts';
import type { LogFile } from '../storage/log-files.ts';
import { DamagedFileError } from '../storage/repairs.ts';
import { idBytesIn } from '../storage/sorted-file.ts';
import { groupNeighbours, readExtents } from './read-extents.ts';

export interface Files {
  readonly log: Log;
  readonly catalog: Catalog;
}

/** Reads records of one file as they are stored, up to the first damaged one. If that is the first of all, it throws. */
export async function readPlaces(
  { log, catalog }: Files,
  file: LogFile,
  places: readonly Place[],
): Promise<LoggedRecord[]> {
  if (catalog.isInLog(file))
    return readExtents(
      log,
      places.map(({ position, size }) => ({ offset: file.start + position, size })),
    );
  const idBytes = idBytesIn(file);
  const all = Buffer.allocUnsafe(places.reduce((sum, { size }) => sum + size, 0));
  const records: LoggedRecord[] = [];
  let filled = 0;
  for (const span of groupNeighbours(
    places.map(({ position, size }) => ({ offset: position, size: idBytes + size })),
  )) {
    const read = await catalog.read(file, span.from, span.to);
    for (const { offset: position, size } of span.extents) {
      const at = position - span.from;
      const offset = idBytes ? read.readDoubleBE(at) : file.start + position;
      const bytes = all.subarray(filled, (filled += read.copy(all, filled, at + idBytes, at + size)));
      if (inspectRecord(bytes, 0, offset) === 'sound') records.push({ offset, bytes });
      else if (records.length > 0) return records;
      else throw new DamagedFileError(offset, file, position, bytes.length);
    }
  }
  return records;
}

/** Reads a record whose size the index does not have. */
export async function readPosition(files: Files, file: LogFile, position: number): Promise<LoggedRecord> {
  const idBytes = idBytesIn(file);
  const envelope = await files.catalog.read(file, position + idBytes, position + idBytes + ENVELOPE_BYTES);
  const size = Math.min(Math.max(recordSize(envelope, 0), ENVELOPE_BYTES), MAX_RECORD_BYTES);
  return (await readPlaces(files, file, [{ position, size }]))[0]!;
}
