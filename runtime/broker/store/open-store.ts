import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import type { Logger } from 'pino';
import { Indexes } from '../index/indexes.ts';
import { findLogDefect } from '../model/log-history.ts';
import { DiskIdentity, findIdentityFault, readIdentity } from '../storage/disk-identity.ts';
import type { Identity } from '../storage/disk-identity.ts';
import { lockFolder } from '../storage/folder-lock.ts';
import { Log } from '../storage/log.ts';
import type { RecoveredLog } from '../storage/log.ts';
import { collectBoundaries } from '../storage/log-boundaries.ts';
import type { LogListener } from '../storage/log-writer.ts';
import { OpenFiles } from '../storage/open-files.ts';
import { recoverLog } from '../storage/recovery.ts';
import type { Recovery } from '../storage/recovery.ts';
import { Repairs } from '../storage/repairs.ts';
import { Segments } from '../storage/segments.ts';
import { Volume } from '../storage/volume.ts';
import { readCheckpoint } from './checkpoint.ts';
import type { Checkpoint, NoCheckpoint } from './checkpoint.ts';
import { Projection } from './projection.ts';
import type { ProjectionListener } from './projection.ts';
import { rebuildIndex } from './rebuild-index.ts';
import { Catalog } from '../storage/catalog.ts';
import { coverReleased, findFiles, findUnbrokenStart } from '../storage/find-files.ts';
import { Store } from './store.ts';

export interface StoreOptions {
  readonly folder: string;
  readonly listener: LogListener & ProjectionListener & { read(bytes: number): void };
  readonly logger: Logger;
  /** This much of the log's end is kept in memory. */
  readonly cacheBytes: number;
  readonly reserveBytes: number;
}

/** Opening a store takes time in proportion to the log after the last checkpoint. */
export async function openStore({ folder, listener, logger, ...sizes }: StoreOptions): Promise<Store> {
  await mkdir(folder, { recursive: true });
  // Node ends a process whose open files are collected, and a replica that cannot open its log stays up to say why.
  await using held = new AsyncDisposableStack();
  held.defer(await lockFolder(folder));
  const files = new OpenFiles((bytes) => listener.read(bytes));
  held.defer(() => files.close());

  const volume = new Volume(folder, sizes.reserveBytes);
  const stored = await readIdentity(folder);
  const logFolder = join(folder, 'log');
  const listing = await findFiles(logFolder, files, (message) => listener.repaired('header', message));
  const segments = new Segments(logFolder, files, volume, listing.segments);
  held.defer(() => segments.close());
  releaseKeptFiles(segments, stored);
  const checkpointPath = join(folder, 'checkpoint');
  const found = await readCheckpoint(checkpointPath, segments);
  const checkpoint = typeof found === 'string' ? undefined : found;
  segments.release(findUnbrokenStart(listing.files, checkpoint?.state.segment.offset ?? 0));
  const recovery = await recover(segments, checkpoint, stored?.flushedOffset ?? 0);
  const disk = await DiskIdentity.open(folder, volume, stored, recovery);
  const { end, tornBytes, isDamaged } = recovery;
  if (typeof found === 'string' && !isNeedless(found, segments, stored))
    listener.repaired('checkpoint', `${checkpointPath} is ${found}, so the state is rebuilt from the log`);
  if (tornBytes > 0)
    listener.repaired(
      'tornTail',
      `${segments.pathAt(end)} ended in an unfinished write of ${tornBytes} bytes, which is cut off`,
    );
  const identityFault = findIdentityFault(stored, disk.bootId, recovery);
  if (identityFault)
    listener.repaired(
      'identity',
      `${folder} counts as a new disk until it has caught up, because ${identityFault}`,
    );

  const log = new Log(segments, { ...recovery, cacheBytes: sizes.cacheBytes }, listener);
  const catalog = new Catalog(
    logFolder,
    files,
    log,
    await coverReleased(logFolder, files, listing.files, log.start),
  );
  const repairs = new Repairs({ log, catalog, repaired: (message) => listener.repaired('record', message) });
  let store: Store | undefined;
  const indexes = await Indexes.open({
    folder: join(folder, 'index'),
    files,
    hasRoom: (bytes) => store?.hasRoom(bytes) ?? true,
    rebuild: async (file, isExpected) => {
      const index = await rebuildIndex({ log, catalog, repairs }, file, async () =>
        store?.gaps.markIncomplete(file),
      );
      if (!isExpected && !listing.format1Starts.has(file.start))
        listener.repaired(
          'index',
          `the index of ${catalog.pathOf(file)} was missing or damaged, and is rebuilt`,
        );
      return index;
    },
  });
  const parts = { log, segments, catalog, indexes, repairs, volume, checkpointPath, listener };
  const projection = await Projection.open(parts, checkpoint?.state);
  noteLastDueTimes(parts, checkpoint);
  await volume.look();

  const replayBytes = end - (checkpoint?.state.appliedOffset ?? log.start);
  logger.info({ endOffset: end, replayBytes, tornBytes, diskId: disk.value.diskId }, 'opened the log');
  const damage = isDamaged ? `${segments.pathAt(end)} is damaged at log offset ${end}` : undefined;
  store = new Store({ ...parts, projection, disk, damage, held: held.move() });
  return store;
}

function noteLastDueTimes(
  { catalog, indexes }: { catalog: Catalog; indexes: Indexes },
  checkpoint: Checkpoint | undefined,
): void {
  for (const file of catalog.files)
    if (file.kind === 'log') indexes.lastDueTimes.set(file, checkpoint?.lastDueTimes?.get(file.start));
}

/** The files that a follower has kept through a skip are no part of its log. */
function releaseKeptFiles(segments: Segments, stored: Identity | undefined): void {
  if (stored?.skip && segments.starts.includes(stored.skip.start)) segments.release(stored.skip.start);
}

/** The first checkpoint is written only once the second segment is applied, and a skip deletes the last one. */
function isNeedless(reason: NoCheckpoint, segments: Segments, stored: Identity | undefined): boolean {
  return (
    reason === 'outdated' ||
    (reason === 'missing' && ((segments.starts.at(-2) ?? segments.start) === 0 || stored?.skip !== undefined))
  );
}

async function recover(
  segments: Segments,
  checkpoint: Checkpoint | undefined,
  flushedOffset: number,
): Promise<Recovery & RecoveredLog> {
  const epochs = [...(checkpoint?.epochs ?? [])];
  const snapshots = checkpoint?.state.snapshot ? [checkpoint.state.snapshot.start] : [];
  const from = checkpoint?.state.appliedOffset ?? segments.start;
  const recovery = await recoverLog(segments, from, flushedOffset, collectBoundaries(epochs, [], snapshots));
  const found = { ...recovery, epochs, snapshots, hasCheckpoint: checkpoint !== undefined };
  // A log gives no state if its first files are lost, or if it was being copied and had not reached a snapshot.
  return findLogDefect({ ...found, start: segments.start, hasSnapshot: snapshots.length > 0 }) === 'NoState'
    ? { ...found, end: from, isDamaged: true, tornBytes: 0, epochs: [] }
    : found;
}
