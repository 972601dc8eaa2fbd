import { type BrokerReport, MAX_LISTED } from '../../control/report.ts';
import type { Deletion, Rejoin } from '../../control/settings.ts';
import { Refusal } from '../model/failure.ts';
import type { ShardState } from '../model/shard-state.ts';
import { recordDeletion } from './deletions.ts';
import type { Features } from './features.ts';
import { readersByTopic } from '../features/retention-policy.ts';
import { countUnread } from '../features/unread.ts';

interface Named {
  readonly name: string;
  readonly createdAt?: number;
}

export function listContents({ topics, groups, tombstones = [] }: ShardState): BrokerReport['contents'] {
  const list = (all: ReadonlyMap<string, Named>): Required<Named>[] | undefined =>
    all.size > MAX_LISTED
      ? undefined
      : [...all.values()].map(({ name, createdAt = 0 }) => ({ name, createdAt }));
  return { topics: list(topics), groups: list(groups), tombstones: [...tombstones] };
}

/** Of what the cluster deleted, what this shard had when it left. It left drained, so unread messages came later. */
export function findDeleted(state: ShardState, { removedAt, deleted }: Rejoin): Deletion[] {
  const readers = readersByTopic(state);
  const isOld = (it: Named | undefined): boolean => it !== undefined && (it.createdAt ?? 0) <= removedAt;
  return deleted.filter(({ kind, name }) => {
    if (kind === 'ConsumerGroup') return isOld(state.groups.get(name));
    const topic = state.topics.get(name);
    return isOld(topic) && countUnread(topic!, readers.get(name)) === 0;
  });
}

/** Brings a shard that comes back on its old volumes up to date with the cluster's deletions. */
export class Rejoining {
  readonly #parts: Features;
  #stage: 'Idle' | 'Written' | 'Acknowledged' = 'Idle';

  constructor(parts: Features) {
    this.#parts = parts;
  }

  get isDone(): boolean {
    return this.#stage === 'Acknowledged';
  }

  /** Tells whether it deleted anything. Doing it twice is harmless, since what is made afterwards is left alone. */
  step(): boolean {
    const { journal, settings } = this.#parts;
    const { rejoin } = settings();
    if (!rejoin) this.#stage = 'Idle';
    if (!rejoin || this.#stage !== 'Idle' || journal.findNoRoom('bookkeeping')) return false;
    const deleted = findDeleted(journal.state, rejoin);
    for (const deletion of deleted) recordDeletion(this.#parts, deletion);
    this.#stage = 'Written';
    journal.acknowledged().then(
      () => (this.#stage = 'Acknowledged'),
      (error: unknown) => error instanceof Refusal && (this.#stage = 'Idle'),
    );
    return deleted.length > 0;
  }
}
