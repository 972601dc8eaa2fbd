import type { Declared } from '../../control/report.ts';
import type { Deletion } from '../../control/settings.ts';
import { Refusal } from '../model/failure.ts';
import { REDRIVE_GROUP, deadLetterTopic, isInternalGroup, retryTopic } from '../model/names.ts';
import { DEFAULT_GROUP_SETTINGS, isShared, subscriptionOf } from '../model/shard-state.ts';
import type { Group, ShardState } from '../model/shard-state.ts';
import { recordDeletion } from './deletions.ts';
import type { Features } from './features.ts';
import { NewTopics } from './new-topics.ts';
import { declareTopic } from '../features/topics.ts';
import { countPast } from '../features/unread.ts';

/** What was refused, as for want of room, is tried again this often. */
const RETRY_TICKS = 20;

/** Makes the log hold what Topic and ConsumerGroup resources declare, and says how far it does. */
export class Declarations {
  readonly #parts: Features;
  /** Each is deleted once, though a producer may bring it back before the operator hears of that. */
  #deleted = new Map<string, Deletion & { isAcknowledged: boolean }>();
  #refused: Declared['refused'] = [];
  #ticks = 0;
  readonly #newTopics: NewTopics;

  constructor(parts: Features) {
    this.#parts = parts;
    this.#newTopics = new NewTopics(parts);
    this.apply();
  }

  apply(): void {
    const { journal, settings, groups } = this.#parts;
    const { topics, groups: declaredGroups, deleting = [], readers = [] } = settings();
    this.#refused = [];
    const earlier = this.#deleted;
    this.#deleted = new Map();
    for (const deletion of deleting) {
      const key = `${deletion.kind} ${deletion.name}`;
      this.#attempt(deletion, () => this.#deleted.set(key, earlier.get(key) ?? this.#delete(deletion)));
    }
    for (const { name, queues } of topics)
      this.#attempt({ kind: 'Topic', name }, () => declareTopic(journal, name, queues));
    for (const { group, topic } of readers.filter((it) => !isInternalGroup(it.group)))
      this.#attempt({ kind: 'ConsumerGroup', name: group }, () => groups.ensureSubscription(group, topic));
    for (const { name, ...given } of declaredGroups) {
      const declared = { isUnordered: false, overridesClients: false, ...given };
      const known = journal.state.groups.get(name)?.settings ?? DEFAULT_GROUP_SETTINGS;
      this.#attempt({ kind: 'ConsumerGroup', name }, () => groups.configure(name, { ...known, ...declared }));
    }
  }

  tick(): void {
    this.#newTopics.tick();
    if (this.#refused.length > 0 && ++this.#ticks % RETRY_TICKS === 0) this.apply();
  }

  describe(): Declared {
    const { store, settings } = this.#parts;
    const { state } = store;
    return {
      topics: settings().topics.flatMap(({ name }) => {
        const topic = state.topics.get(name);
        return topic ? [{ name, queues: topic.settings.writeQueues, messages: countPast(topic) }] : [];
      }),
      groups: settings().groups.flatMap(({ name }) => {
        const group = state.groups.get(name);
        return group ? [describeGroup(state, group)] : [];
      }),
      deleted: [...this.#deleted.values()].flatMap(({ isAcknowledged, ...deletion }) =>
        isAcknowledged ? [deletion] : [],
      ),
      refused: this.#refused,
    };
  }

  #delete({ kind, name }: Deletion): Deletion & { isAcknowledged: boolean } {
    const { journal } = this.#parts;
    journal.checkRoom('bookkeeping');
    if (kind === 'ConsumerGroup' && name !== REDRIVE_GROUP) recordDeletion(this.#parts, { kind, name });
    for (const topic of kind === 'Topic' ? [name] : [retryTopic(name), deadLetterTopic(name)])
      recordDeletion(this.#parts, { kind: 'Topic', name: topic });
    const deletion = { kind, name, isAcknowledged: false };
    const watch = (): void =>
      void journal.acknowledged().then(
        () => (deletion.isAcknowledged = true),
        (error: unknown) => error instanceof Refusal && watch(),
      );
    watch();
    return deletion;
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

function describeGroup(
  state: ShardState,
  { name, settings, subscriptions, members }: Group,
): Declared['groups'][number] {
  const shared = [...subscriptions].filter(([, subscription]) => isShared(subscription));
  const deadLetters = deadLetterTopic(name);
  return {
    name,
    maxRetries: settings.maxRetries,
    isOrdered: settings.isOrdered,
    lag: shared.reduce(
      (sum, [topic, subscription]) => sum + countPast(state.topics.get(topic), subscription),
      0,
    ),
    consumers: members.size,
    deadLetters: countPast(state.topics.get(deadLetters), subscriptionOf(state, REDRIVE_GROUP, deadLetters)),
  };
}
