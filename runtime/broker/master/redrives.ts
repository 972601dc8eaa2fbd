import { MAX_BATCH } from '../../control/message-commands.ts';
import type { Picked, PickedDeadLetter, Redriven } from '../../control/message-commands.ts';
import { pickerOf } from '../features/dead-letter-picks.ts';
import {
  checkMayRedrive,
  checkTenantRoom,
  countWaiting,
  firstWaiting,
  isRedriven,
  leavesOlder,
  logRedrive,
} from '../features/dead-letters.ts';
import type { TenantRoom } from '../features/dead-letters.ts';
import type { Clock } from '../model/clock.ts';
import type { Params, Result } from '../model/messages.ts';
import { deadLetterTopic, retryTopic } from '../model/names.ts';
import type { LoggedRecord } from '../model/record.ts';
import type { AcknowledgedQueue } from '../model/shard-state.ts';
import type { ShardStore } from '../store/shard-store.ts';
import type { CallContext } from './call-context.ts';
import type { LogJournal } from './log-journal.ts';
import { bytesOf, readAt } from './read-at.ts';

/** One step of a redrive reads about this much. */
const STEP_BYTES = 1024 * 1024;

interface Dependencies {
  readonly journal: LogJournal;
  readonly store: ShardStore;
  readonly clock: Clock;
  readonly sendRoom: TenantRoom;
}

/** Redrives the oldest dead letters. It resolves to null if the shard does not know the group. */
export async function redrive(
  parts: Dependencies,
  { group, maxCount, ...earlier }: Params<'redrive'>,
  call: CallContext,
): Promise<Redriven | null> {
  const { journal, store } = parts;
  const queue = findDeadLetters(parts, group, call);
  if (!queue) return store.state.groups.has(group) ? { count: 0, left: 0, before: 0 } : null;
  const { topicId } = queue;
  // The dead letters that the redrive began with are gone if their topic has been made again since its last step.
  const before =
    (earlier.topicId ?? topicId) === topicId ? Math.min(earlier.before ?? Infinity, queue.length) : 0;
  const offsets = [];
  for (
    let offset = firstWaiting(journal.state, group);
    offset < before && offsets.length < Math.min(maxCount, MAX_BATCH);
    offset++
  )
    if (!isRedriven(journal.state, group, offset)) offsets.push(offset);
  const { count } = await move(parts, { group, queue, offsets }, call);
  const left = journal.state.topicsById.has(topicId) ? countWaiting(journal.state, group, before) : 0;
  return { count, left, before, topicId };
}

export async function pickDeadLetters(
  parts: Dependencies,
  { group, topicId, before, pick, ...request }: Params<'pickDeadLetters'>,
  call: CallContext,
): Promise<Picked> {
  const { journal, store } = parts;
  const queue = findDeadLetters(parts, group, call);
  const from = Math.max(request.from, firstWaiting(journal.state, group));
  if (queue?.topicId !== topicId || from >= Math.min(before, queue.length))
    return { picked: [], next: before };
  const range = { from, maxCount: Math.min(MAX_BATCH, before - from), maxBytes: STEP_BYTES };
  let records: readonly LoggedRecord[] = [];
  await call.metered(async () => {
    records = await call.read('Scan', () => store.reader.readQueue(queue, range));
    return bytesOf(records);
  });
  const picker = pickerOf(pick);
  const picked = records.flatMap(
    ({ bytes }, at): PickedDeadLetter | [] =>
      (!isRedriven(journal.state, group, from + at) && picker(bytes)) || [],
  );
  return { picked, next: from + records.length };
}

export async function redrivePicked(
  parts: Dependencies,
  { group, topicId, offsets }: Params<'redrivePicked'>,
  call: CallContext,
): Promise<Result<'redrivePicked'>> {
  const queue = findDeadLetters(parts, group, call);
  return queue?.topicId === topicId
    ? move(parts, { group, queue, offsets }, call)
    : { count: 0, done: offsets.length };
}

function findDeadLetters(
  { journal, store }: Dependencies,
  group: string,
  { access }: CallContext,
): AcknowledgedQueue | undefined {
  checkMayRedrive(journal.state, group, access);
  return store.state.topics.get(deadLetterTopic(group))?.queues[0];
}

async function move(
  { journal, store, clock, sendRoom }: Dependencies,
  {
    group,
    queue,
    offsets,
  }: { readonly group: string; readonly queue: AcknowledgedQueue; readonly offsets: readonly number[] },
  call: CallContext,
): Promise<Result<'redrivePicked'>> {
  let moved = { count: 0, done: 0 };
  if (offsets.length === 0) return moved;
  // A redrive of the oldest dead letters goes on, since that is how a full tenant frees their space without losing them.
  if (leavesOlder(journal.state, group, offsets)) checkTenantRoom(sendRoom, retryTopic(group));
  const copy = async (): Promise<number> => {
    const records = await call.read('Scan', () => readAt(store, queue, offsets, STEP_BYTES));
    moved = logRedrive(journal, { group, topicId: queue.topicId }, records, clock.wallMs());
    if (moved.count > 0) sendRoom.noteStored(retryTopic(group), bytesOf(records.slice(0, moved.done)));
    return bytesOf(records);
  };
  await call.metered(() => journal.move(copy, call.connection));
  if (moved.count > 0) await journal.acknowledged();
  return moved;
}
