import type { Declared, TopicRoom } from '../../control/report.ts';
import type { BrokerSettings, Deletion } from '../../control/settings.ts';
import { Refusal } from '../model/failure.ts';
import { footprint } from '../model/fill-limits.ts';
import { REDRIVE_GROUP, deadLetterTopic, isInternalGroup, retryTopic } from '../model/names.ts';
import { countDeadLetters } from '../model/progress.ts';
import { DEFAULT_GROUP_SETTINGS } from '../model/shard-state.ts';
import type { AcknowledgedState, Group } from '../model/shard-state.ts';
import { recordDeletion } from './deletions.ts';
import { ensureSubscription, setGroup } from './groups.ts';
import type { Journal } from './journal.ts';
import { countLag, listPlaces } from './lag.ts';
import type { Memberships } from './memberships.ts';
import { declareTopic } from './topics.ts';
import { countPast } from './unread.ts';

/** Makes the log hold what Topic and ConsumerGroup resources declare, and says how far it does. */
export class Declarations {
  readonly #journal: Journal;
  readonly #memberships: Memberships;
  /**
   * Where the log ended after each deletion. A deletion is done once, though a producer may bring the topic back
   * before the operator hears that it was done.
   */
  #deleted = new Map<string, { readonly deletion: Deletion; readonly endOffset: number }>();
  #refused: Declared['refused'] = [];

  constructor(journal: Journal, memberships: Memberships) {
    this.#journal = journal;
    this.#memberships = memberships;
  }

  get hasRefused(): boolean {
    return this.#refused.length > 0;
  }

  apply({ topics, groups, deleting = [], readers = [] }: BrokerSettings, nowMs: number): void {
    const journal = this.#journal;
    const earlier = this.#deleted;
    this.#refused = [];
    this.#deleted = new Map();
    for (const deletion of deleting) {
      const key = `${deletion.kind} ${deletion.name}`;
      this.#attempt(deletion, () =>
        this.#deleted.set(key, earlier.get(key) ?? { deletion, endOffset: this.#delete(deletion, nowMs) }),
      );
    }
    for (const topic of topics)
      this.#attempt({ kind: 'Topic', name: topic.name }, () => declareTopic(journal, topic));
    for (const { group, topic } of readers.filter((it) => !isInternalGroup(it.group)))
      this.#attempt({ kind: 'ConsumerGroup', name: group }, () => ensureSubscription(journal, group, topic));
    for (const { name, ...given } of groups) {
      const declared = { isUnordered: false, overridesClients: false, ...given };
      const known = journal.state.groups.get(name)?.settings ?? DEFAULT_GROUP_SETTINGS;
      this.#attempt({ kind: 'ConsumerGroup', name }, () =>
        setGroup(journal, name, { ...known, ...declared }),
      );
    }
  }

  describe(
    state: AcknowledgedState,
    { topics, groups }: BrokerSettings,
    roomOf: (topic: string) => TopicRoom,
  ): Declared {
    return {
      topics: topics.flatMap(({ name }) => {
        const topic = state.topics.get(name);
        if (!topic) return [];
        const { settings, usage, expired: expiredUnread = 0 } = topic;
        const counts = { messages: countPast(topic), bytes: footprint(usage), expiredUnread };
        return { name, queues: settings.writeQueues, ...counts, room: roomOf(name) };
      }),
      groups: groups.flatMap(({ name }) => {
        const group = state.groups.get(name);
        return group ? [describeGroup(state, group)] : [];
      }),
      deleted: [...this.#deleted.values()].flatMap(({ deletion: { kind, name }, endOffset }) =>
        endOffset <= state.appliedOffset ? [{ kind, name }] : [],
      ),
      refused: this.#refused,
    };
  }

  /** Returns where the log ends afterwards. A group takes its retries and dead letters with it. */
  #delete({ kind, name }: Deletion, nowMs: number): number {
    const journal = this.#journal;
    journal.checkRoom('bookkeeping');
    if (kind === 'ConsumerGroup' && name !== REDRIVE_GROUP)
      recordDeletion(journal, this.#memberships, { kind, name }, nowMs);
    for (const topic of kind === 'Topic' ? [name] : [retryTopic(name), deadLetterTopic(name)])
      recordDeletion(journal, this.#memberships, { kind: 'Topic', name: topic }, nowMs);
    return journal.state.appliedOffset;
  }

  #attempt(subject: Deletion, work: () => unknown): void {
    try {
      work();
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      this.#refused.push({ ...subject, cause: error.message });
    }
  }
}

function describeGroup(state: AcknowledgedState, group: Group): Declared['groups'][number] {
  const { name, settings, members } = group;
  return {
    name,
    maxRetries: settings.maxRetries,
    isOrdered: settings.isOrdered,
    lag: countLag(listPlaces(state, group)),
    consumers: members.size,
    deadLetters: countDeadLetters(state, name),
  };
}
