import type { Deletion } from '../../control/settings.ts';
import { isName } from '../model/names.ts';
import type { Features } from './features.ts';

/** A name that this shard does not have is recorded too, since a removed shard may have it and come back. */
export function recordDeletion({ journal, groups }: Features, { kind, name }: Deletion): void {
  if (!isName(name)) return;
  if (kind === 'Topic') return journal.record({ kind: 'topicDeleted', name });
  for (const clientId of groups.members(name)) groups.leave(name, clientId);
  journal.record({ kind: 'groupDeleted', name });
}
