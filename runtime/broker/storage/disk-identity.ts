import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import pLimit from 'p-limit';
import { z } from 'zod';
import { ShardRecord } from '../../control/shard.ts';
import { VOLUME_FORMAT } from '../model/shard-state.ts';
import { readIfPresent, replaceFile } from './durable-file.ts';
import type { Recovery } from './recovery.ts';
import type { Volume } from './volume.ts';

const Identity = z.object({
  diskId: z.string(),
  /** The release that last opened the volume writes this format. Release 0.1 leaves it out. */
  format: z.int().optional(),
  fencedEpoch: z.int(),
  /** The log has been flushed at least this far, so a shorter one has lost records. */
  flushedOffset: z.int(),
  /** While writes are acknowledged before they are flushed, this names the boot whose page cache has them. */
  unflushedInBoot: z.string().optional(),
  /**
   * The disk last followed a master under this record. The member finds that master by it while the operator is away.
   */
  record: ShardRecord.optional(),
  /** The log has skipped to the segment at `start`, and is not whole yet. It ended at `from` before. */
  skip: z.object({ start: z.int(), from: z.object({ lastEpoch: z.int(), endOffset: z.int() }) }).optional(),
  /** The files of these ranges lack some messages that a peer may have. */
  incomplete: z.array(z.object({ start: z.int(), end: z.int() })).optional(),
});
export type Identity = z.infer<typeof Identity>;

/** Returns the reason, if any, why a disk that has been in use cannot go on under its id. */
export function findIdentityFault(
  stored: Identity | undefined,
  bootId: string,
  { end, isDamaged }: Recovery,
): string | undefined {
  if (!stored) return end > 0 ? 'identity.json is missing' : undefined;
  if (isDamaged) return 'the log is damaged';
  if ((stored.unflushedInBoot ?? bootId) !== bootId)
    return 'the machine restarted while writes were unflushed';
  if (stored.flushedOffset > end)
    return `the log ends at offset ${end}, though it was flushed up to ${stored.flushedOffset}`;
  return undefined;
}

/** A disk that may have lost acknowledged writes takes a new id, which no in-sync set names. */
function identityAtStart(
  stored: Identity | undefined,
  bootId: string,
  recovery: Recovery,
  newId: string,
): Identity {
  return {
    diskId: stored && !findIdentityFault(stored, bootId, recovery) ? stored.diskId : newId,
    format: VOLUME_FORMAT,
    fencedEpoch: stored?.fencedEpoch ?? 0,
    flushedOffset: recovery.end,
    record: stored?.record,
    skip: stored?.skip,
    incomplete: stored?.incomplete,
  };
}

export async function readIdentity(folder: string): Promise<Identity | undefined> {
  const identity = await parseIdentity(folder);
  if ((identity?.format ?? 1) <= VOLUME_FORMAT) return identity;
  throw new Error(
    `${folder} has format version ${identity?.format}; this release of Sluice reads up to version ${VOLUME_FORMAT}`,
  );
}

async function parseIdentity(folder: string): Promise<Identity | undefined> {
  const bytes = await readIfPresent(pathIn(folder));
  try {
    return bytes && Identity.parse(JSON.parse(bytes.toString()));
  } catch (cause) {
    throw new Error(`${pathIn(folder)} is damaged; delete it, and this replica rejoins as a new disk`, {
      cause,
    });
  }
}

/** Keeps the identity file, which is the only file beside the log that does not derive from it. */
export class DiskIdentity {
  readonly bootId: string;
  readonly #write: (text: string) => Promise<void>;
  readonly #oneAtATime = pLimit(1);
  #value: Identity;
  /** The file keeps this identity while a damaged log is untouched, so that restoring the log restores the disk. */
  #damaged: Identity | undefined;

  private constructor(write: (text: string) => Promise<void>, bootId: string, value: Identity) {
    this.#write = write;
    this.bootId = bootId;
    this.#value = value;
  }

  static async open(
    folder: string,
    volume: Volume,
    stored: Identity | undefined,
    recovery: Recovery,
  ): Promise<DiskIdentity> {
    const bootId = String(await readIfPresent('/proc/sys/kernel/random/boot_id')).trim();
    const identity = new DiskIdentity(
      (text) => volume.withRoom(() => replaceFile(pathIn(folder), text)),
      bootId,
      identityAtStart(stored, bootId, recovery, randomUUID()),
    );
    if (recovery.isDamaged) identity.#damaged = stored;
    await identity.save({});
    return identity;
  }

  get value(): Readonly<Identity> {
    return this.#value;
  }

  save(change: Partial<Identity>): Promise<void> {
    this.#value = { ...this.#value, ...change };
    const value = { ...(this.#damaged ?? this.#value), fencedEpoch: this.#value.fencedEpoch };
    return this.#oneAtATime(() => this.#write(`${JSON.stringify(value)}\n`));
  }

  /** This must finish before the log is cut. */
  saveCut(offset: number, change?: Partial<Identity>): Promise<void> {
    this.#damaged = undefined;
    return this.save({ ...change, flushedOffset: Math.min(this.#value.flushedOffset, offset) });
  }
}

function pathIn(folder: string): string {
  return join(folder, 'identity.json');
}
