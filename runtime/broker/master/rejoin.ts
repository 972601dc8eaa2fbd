import { type BrokerReport, MAX_LISTED } from '../../control/report.ts';
import type { Rejoin } from '../../control/settings.ts';
import { Refusal } from '../calls/failure.ts';
import { isInternalGroup } from '../calls/names.ts';
import type { ShardState } from '../state/shard-state.ts';
import type { Features } from './features.ts';
import { readersByTopic } from './retention-policy.ts';
import { countUnread } from './unread.ts';

interface Named {
  readonly name: string;
  readonly createdAt?: number;
}

export function listContents({ topics, groups }: ShardState): BrokerReport['contents'] {
  const list = (all: ReadonlyMap<string, Named>): Required<Named>[] | undefined =>
    all.size > MAX_LISTED
      ? undefined
      : [...all.values()].map(({ name, createdAt = 0 }) => ({ name, createdAt }));
  return { topics: list(topics), groups: list(groups) };
}

/** What the cluster deleted while this shard was away. It left drained, so a topic with unread messages is not that. */
export function findDeleted(state: ShardState, rejoin: Rejoin): { topics: string[]; groups: string[] } {
  const gone = <Item extends Named>(
    all: ReadonlyMap<string, Item>,
    lasting: string[] | undefined,
  ): Item[] => {
    const kept = new Set(lasting ?? all.keys());
    return [...all.values()].filter(
      ({ name, createdAt = 0 }) => createdAt <= rejoin.removedAt && !kept.has(name),
    );
  };
  const readers = readersByTopic(state);
  return {
    topics: gone(state.topics, rejoin.topics)
      .filter((topic) => countUnread(topic, readers.get(topic.name)) === 0)
      .map(({ name }) => name),
    groups: gone(state.groups, rejoin.groups)
      .map(({ name }) => name)
      .filter((name) => !isInternalGroup(name)),
  };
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
    const { journal, groups, settings } = this.#parts;
    const { rejoin } = settings();
    if (!rejoin) this.#stage = 'Idle';
    if (!rejoin || this.#stage !== 'Idle' || journal.findNoRoom('bookkeeping')) return false;
    const deleted = findDeleted(journal.state, rejoin);
    for (const name of deleted.topics) journal.record({ kind: 'topicDeleted', name });
    for (const name of deleted.groups) {
      for (const clientId of groups.members(name)) groups.leave(name, clientId);
      journal.record({ kind: 'groupDeleted', name });
    }
    this.#stage = 'Written';
    journal.settled().then(
      () => (this.#stage = 'Acknowledged'),
      (error: unknown) => error instanceof Refusal && (this.#stage = 'Idle'),
    );
    return deleted.topics.length + deleted.groups.length > 0;
  }
}
