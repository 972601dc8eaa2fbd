// The features see one position and one list of leases in each queue. This file maps that to a cursor and its lookahead.
import type { PopChange } from '../model/changes.ts';
import type { GroupQueue } from '../model/client-calls.ts';
import { subscriptionOf } from '../model/shard-state.ts';
import type { AppendedState, Cursor, Lease } from '../model/shard-state.ts';
import { lookaheadOf } from '../state/leases.ts';
import type { Journal } from './journal.ts';

/** For each message group that others have passed: the offset from which its messages have no lease yet. */
export type Bookmarks = ReadonlyMap<string, number>;

const NO_BOOKMARKS: Bookmarks = new Map();

/** How far a group has come in a queue. Each message before `next` is settled, leased, or behind a bookmark. */
export interface Progress {
  readonly next: number;
  /** They are in the order of their offsets. */
  readonly leases: readonly Lease[];
  readonly bookmarks: Bookmarks;
}

export interface ProgressChange extends Partial<Progress> {
  /** The offsets whose leases end for good. */
  readonly done?: readonly number[];
}

/** A cursor with its name. A deletion or an offset reset replaces the cursor, so it stands for one run through one queue. */
export interface NamedCursor extends GroupQueue {
  readonly cursor: Cursor;
}

export function findCursor(
  state: AppendedState,
  { group, topic, queueId }: GroupQueue,
): NamedCursor | undefined {
  const cursor = subscriptionOf(state, group, topic)?.popped?.[queueId];
  return cursor && { group, topic, queueId, cursor };
}

export function isCurrent(state: AppendedState, { group, topic, queueId, cursor }: NamedCursor): boolean {
  return subscriptionOf(state, group, topic)?.popped?.[queueId] === cursor;
}

export function leasesOf(cursor: Cursor): readonly Lease[] {
  const lookahead = lookaheadOf(cursor);
  return lookahead ? cursor.leases.concat(lookahead.leases) : cursor.leases;
}

/** `first` is the oldest offset that the queue still has. */
export function progressOf(cursor: Cursor, first: number): Progress {
  const lookahead = lookaheadOf(cursor);
  const next = Math.max((lookahead ?? cursor).next, first);
  const marks = lookahead?.bookmarks.map(([key, offset]) => [key, Math.max(offset, first)] as const);
  return { next, leases: leasesOf(cursor), bookmarks: marks && first < next ? new Map(marks) : NO_BOOKMARKS };
}

/** The cursor itself stops at the oldest bookmark, so a master that knows no lookahead skips nothing. */
export function logProgress(
  journal: Journal,
  { group, topic, queueId, cursor }: NamedCursor,
  { next, leases, bookmarks, done }: ProgressChange,
): void {
  const change: PopChange = { kind: 'pop', group, topic, queueId, next, leases, done };
  const known = lookaheadOf(cursor);
  const isPlain = known ? next === undefined && !leases?.length : !bookmarks?.size;
  if (isPlain) return journal.record(change);

  const before = new Map(known?.bookmarks);
  const after = bookmarks ?? before;
  const end = next ?? known!.next;
  const stop = Math.min(end, ...after.values());
  const changed = leases ?? [];
  const reached = [...(known?.leases ?? []), ...changed].filter(({ offset }) => offset < stop);
  const latest = new Map(reached.map((lease) => [lease.offset, lease]));
  const lookahead = {
    after: known?.version,
    version: journal.state.appliedOffset,
    next: end,
    leases: changed.filter(({ offset }) => offset >= stop),
    bookmarks: [...new Set([...before.keys(), ...after.keys()])]
      .filter((key) => before.get(key) !== after.get(key))
      .map((key) => [key, after.get(key) ?? null] as const),
  };
  journal.record({
    ...change,
    next: stop,
    leases: [...latest.values()].sort((a, b) => a.offset - b.offset),
    lookahead: after.size > 0 ? lookahead : undefined,
  });
}
