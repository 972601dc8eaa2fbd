import { rm } from 'node:fs/promises';
import { endOf } from '../model/log-history.ts';
import type { Skip } from '../model/log-history.ts';
import type { DiskIdentity, Identity } from '../storage/disk-identity.ts';
import type { Projection, ProjectionParts } from './projection.ts';
import { sweepIndexes } from './replace-files.ts';

interface Parts extends ProjectionParts {
  readonly projection: Projection;
  readonly disk: DiskIdentity;
  /** This is set if the log's files go on past a damaged record, at which the log ends for now. */
  readonly damage: string | undefined;
  /** Called with the offset from which on records are taken back. */
  readonly onCut: (offset: number) => void;
}

/** Takes records back, so that the log can go on as a master's. The identity file always changes before the log does. */
export class LogCuts {
  tailDamage: string | undefined;
  readonly #parts: Parts;
  #endingSkip: Promise<void> | undefined;
  /** This is true once a skip has been left with none of the files from before it. */
  #hasDroppedKept = false;

  constructor(parts: Parts) {
    this.#parts = parts;
    this.tailDamage = parts.damage;
    parts.log.skippedFrom = parts.disk.value.skip?.from;
  }

  truncate(offset: number): void {
    const { log, projection, listener } = this.#parts;
    const bytes = log.end - offset;
    if (bytes > 0)
      listener.repaired(
        'truncation',
        `the log is cut at offset ${offset}, since the master does not have the ${bytes} bytes after it`,
      );
    log.truncate(offset, this.#prepare(offset));
    projection.logTruncated(offset);
  }

  restart(offset: number): void {
    const { log, catalog, listener } = this.#parts;
    const bytes = log.end - log.start + catalog.releasedBytes;
    if (bytes > 0)
      listener.repaired(
        'wipe',
        `the log's ${bytes} bytes cannot be continued, so they are dropped and it begins anew at offset ${offset}`,
      );
    this.#beginAnew({ start: offset, keptEnd: 0, epochs: [] }, undefined);
  }

  skip(skip: Skip, hasRoomToKeep: boolean): void {
    const { log } = this.#parts;
    const marker = { start: skip.start, from: log.skippedFrom ?? endOf(log) };
    this.#hasDroppedKept = !hasRoomToKeep;
    this.#beginAnew(hasRoomToKeep ? skip : { ...skip, keptEnd: 0 }, marker);
  }

  /**
   * Makes room for a skip that has none. With no state, a follower cannot tell what is dead in the files that it has
   * kept. The master has what is not.
   */
  async dropKept(): Promise<void> {
    const { catalog, log, projection, disk } = this.#parts;
    const { skip } = disk.value;
    if (!skip || this.#hasDroppedKept || log.isRestarting || projection.state.appliedOffset > 0) return;
    this.#hasDroppedKept = true;
    await catalog.dropBefore(skip.start);
    await sweepIndexes(this.#parts);
  }

  /** Acks count again only once the disk no longer says that the log has skipped. */
  endSkip(): Promise<void> {
    const { log, disk } = this.#parts;
    const ending = (this.#endingSkip ??= disk.save({ skip: undefined }).then(() => {
      if (this.#endingSkip === ending) log.skippedFrom = undefined;
    }));
    return ending;
  }

  /** Only a forced promotion makes a master of a log that has skipped. */
  giveUpSkip(): void {
    const { log, disk } = this.#parts;
    if (!log.skippedFrom) return;
    log.skippedFrom = undefined;
    log.truncate(log.end, disk.save({ skip: undefined }));
  }

  #beginAnew(skip: Skip, marker: Identity['skip']): void {
    const { log, catalog, projection, disk, indexes, checkpointPath } = this.#parts;
    const incomplete = disk.value.incomplete?.filter(({ start }) => start < skip.keptEnd);
    // The checkpoint and these indexes are of no more use, and on a full volume the identity file needs their room.
    const prepared = Promise.all([
      rm(checkpointPath, { force: true }),
      indexes.sweep(({ end }) => end <= skip.keptEnd),
      this.#prepare(0, { skip: marker, incomplete }),
    ]);
    this.#endingSkip = undefined;
    log.skippedFrom = marker?.from;
    catalog.restartLog(skip, prepared);
    projection.logRestarted();
  }

  #prepare(offset: number, change?: Partial<Identity>): Promise<void> {
    const { listener, disk, onCut } = this.#parts;
    if (this.tailDamage !== undefined)
      listener.repaired(
        'damagedTail',
        `${this.tailDamage}; the log is cut there, and goes on as the master's`,
      );
    this.tailDamage = undefined;
    onCut(offset);
    return disk.saveCut(offset, change);
  }
}
