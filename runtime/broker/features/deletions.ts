import type { Deletion } from '../../control/settings.ts';
import { isName } from '../model/names.ts';
import type { Journal } from './journal.ts';
import type { Memberships } from './memberships.ts';

/** A name that this shard does not have is recorded too, since a removed shard may have it and come back. */
export function recordDeletion(
  journal: Journal,
  memberships: Memberships,
  { kind, name }: Deletion,
  nowMs: number,
): void {
  if (!isName(name)) return;
  if (kind === 'Topic') return journal.record({ kind: 'topicDeleted', name });
  memberships.removeAll(name, nowMs);
  journal.record({ kind: 'groupDeleted', name });
}
