import { bufferPool } from '../../io/buffer-pool.ts';
import type { Indexes } from '../index/indexes.ts';
import { ENTRY_WORDS, findKey, hashOffset, packSize, splitQueueKey, unpackPlace } from '../index/lists.ts';
import type { List, Place } from '../index/lists.ts';
import type { Extent, LoggedRecord } from '../model/record.ts';
import type { AcknowledgedState, PreparedMessage } from '../model/shard-state.ts';
import type { Timer } from '../model/timer.ts';
import type { LogFile } from '../storage/log-files.ts';
import { UnrepairedError } from '../storage/repairs.ts';
import type { Repairs } from '../storage/repairs.ts';
import { ID_BYTES } from '../storage/sorted-file.ts';
import { timersIn } from './pending-timers.ts';
import { ReadPattern } from './read-places.ts';
import { RecordFiles } from './record-files.ts';
import type { Files } from './record-files.ts';

export interface LiveParts extends Files {
  readonly indexes: Indexes;
  readonly repairs: Repairs;
}

/** This is what is still needed of a file. The state must be from after the file's end. */
export interface Live {
  readonly messages: number;
  readonly bytes: number;
  /** The file's next timer is due at this time. */
  readonly nextDueMs: number;
  readonly preparedIds: readonly number[];
}

/** These are the packed places of live records of one file. Parts are stored in the order of their keys. */
interface Part {
  readonly key: number;
  readonly file: LogFile;
  readonly words: ArrayLike<number>;
}

type MayPass = (damage: UnrepairedError, file: LogFile) => boolean;

interface Wanted extends Place {
  readonly file: LogFile;
}

export async function measureLive(
  { indexes }: LiveParts,
  state: AcknowledgedState,
  file: LogFile,
): Promise<Live> {
  const inQueues = await indexes.use(file, async (lists) => {
    const sum = { messages: 0, bytes: 0 };
    for (const list of await lists.queues()) {
      const from = firstLiveWord(state, list);
      sum.messages += (list.length - from) / ENTRY_WORDS;
      if (from === 0) sum.bytes += list.bytes;
      else if (from < list.length)
        for (const { size } of placesIn(await list.read(from, list.length))) sum.bytes += size;
    }
    return sum;
  });
  const { timers, prepared } = await findDeferred(indexes, state, file);
  const deferred = [...timers, ...prepared];
  return {
    messages: inQueues.messages + deferred.length,
    bytes: deferred.reduce((sum, { size }) => sum + size, inQueues.bytes),
    nextDueMs: timers[0]?.dueMs ?? Infinity,
    preparedIds: prepared.map(({ id }) => id),
  };
}

/**
 * Yields the live records of consecutive files as they are stored, queue by queue, about `batchBytes` at a time. It
 * repairs what it can, and passes over a damaged record if `mayPass` agrees. A batch lasts until the next is asked for.
 */
export async function* liveRecords(
  parts: LiveParts,
  state: AcknowledgedState,
  files: readonly LogFile[],
  { batchBytes, mayPass }: { batchBytes: number; mayPass: MayPass },
): AsyncGenerator<LoggedRecord[]> {
  const found: Part[][] = [];
  for (const file of files) found.push(await findParts(parts, state, file));
  let batch: Wanted[] = [];
  let bytes = 0;
  for (const { file, words } of found.flat().sort((a, b) => a.key - b.key)) {
    for (const place of placesIn(words)) {
      if (place.size > 0) batch.push({ ...place, file });
      if ((bytes += place.size) < batchBytes) continue;
      yield* lend(await readBatch(parts, batch, mayPass));
      [batch, bytes] = [[], 0];
    }
  }
  if (batch.length > 0) yield* lend(await readBatch(parts, batch, mayPass));
}

/** A batch outlives young collections, so the buffers of many would pile up until a full one. */
function* lend(records: LoggedRecord[]): Generator<LoggedRecord[]> {
  yield records;
  for (const { bytes } of records) bufferPool.recycle(bytes);
}

function firstLiveWord(state: AcknowledgedState, { key, first, length }: List): number {
  const [topicId, queueId] = splitQueueKey(key);
  const firstLive = state.topicsById.get(topicId)?.queues[queueId]?.first ?? Infinity;
  return Math.min(length, Math.max(0, firstLive - first) * ENTRY_WORDS);
}

function* placesIn(words: ArrayLike<number>): Generator<Place> {
  for (let at = 0; at < words.length; at += ENTRY_WORDS) yield unpackPlace(words[at]!);
}

async function findDeferred(
  indexes: Indexes,
  state: AcknowledgedState,
  file: LogFile,
): Promise<{ timers: Timer[]; prepared: PreparedMessage[] }> {
  const pending = (await Array.fromAsync(timersIn(indexes, file, state.lastTimer))).flat();
  const timers = pending.filter(({ topicId }) => state.topicsById.has(topicId));
  const prepared = [...state.preparedMessages.values()].filter(
    ({ offset }) => offset >= file.start && offset < file.end,
  );
  return { timers, prepared };
}

async function findParts(parts: LiveParts, state: AcknowledgedState, file: LogFile): Promise<Part[]> {
  const found = await parts.indexes.use(file, async (lists) => {
    const ofQueues: Part[] = [];
    for (const list of await lists.queues()) {
      const from = firstLiveWord(state, list);
      if (from < list.length)
        ofQueues.push({ key: list.key, file, words: await list.read(from, list.length) });
    }
    return ofQueues;
  });
  const { timers, prepared } = await findDeferred(parts.indexes, state, file);
  const words: number[] = [];
  for (const extent of [...timers, ...prepared]) {
    const position = await findPosition(parts, file, extent);
    if (position !== undefined) words.push(packSize(position, extent.size), 0);
  }
  return [...found, { key: Number.MAX_SAFE_INTEGER, file, words }];
}

/** Returns where in a file the record with a log offset is, if it is there. */
export async function findPosition(
  { indexes, catalog }: LiveParts,
  file: LogFile,
  { offset }: Extent,
): Promise<number | undefined> {
  if (file.kind === 'log') return offset - file.start;
  const positions = await indexes.use(file, (lists) => findKey(lists, hashOffset(offset)));
  if (positions.length < 2) return positions[0];
  for (const position of positions)
    if ((await catalog.read(file, position, position + ID_BYTES)).readDoubleBE() === offset) return position;
  return undefined;
}

/** Reads in the order of the files, which is quickest, and returns the records in the order asked for. */
async function readBatch(
  parts: LiveParts,
  batch: readonly Wanted[],
  mayPass: MayPass,
): Promise<LoggedRecord[]> {
  const files = new RecordFiles(parts);
  const records = new Map<Wanted, LoggedRecord>();
  for (const [file, inFile] of Map.groupBy(batch, (wanted) => wanted.file)) {
    for (let rest = inFile.sort((a, b) => a.position - b.position); rest.length > 0;) {
      const read = await parts.repairs
        .heal(() => files.read(file, rest, ReadPattern.bulk))
        .catch((error: unknown) => {
          if (!(error instanceof UnrepairedError && mayPass(error, file))) throw error;
          return [];
        });
      for (const [at, record] of read.entries()) records.set(rest[at]!, record);
      rest = rest.slice(Math.max(1, read.length));
    }
  }
  return batch.flatMap((wanted) => records.get(wanted) ?? []);
}
