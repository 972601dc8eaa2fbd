import { isInternalGroup } from '../model/names.ts';
import { subscriptionOf } from '../model/shard-state.ts';
import type { Topic } from '../model/shard-state.ts';
import { ensureSubscription } from './groups.ts';
import type { Journal } from './journal.ts';
import { startAtFirst } from './topics.ts';

/** Has the groups that read a new topic on the other shards read it here from its first message. */
export function admitGroups(
  journal: Journal,
  { name, settings, queues }: Topic,
  groups: ReadonlySet<string>,
): void {
  for (const group of groups.values().filter((it) => !isInternalGroup(it))) {
    if (!subscriptionOf(journal.state, group, name)) ensureSubscription(journal, group, name, 'Shared');
    startAtFirst(journal, group, name, 0, queues.length);
  }
  journal.checkRoom('bookkeeping');
  journal.record({ kind: 'topic', name, settings, awaitsGroups: false });
}
