import type { Shard } from '../../control/settings.ts';
import { Refusal } from '../model/failure.ts';
import { TRUSTED_USER } from '../model/messages.ts';
import type { Operation } from '../model/messages.ts';
import { isInternalGroup } from '../model/names.ts';
import { subscriptionOf } from '../model/shard-state.ts';
import type { Topic } from '../model/shard-state.ts';
import { BackgroundTask } from './background-task.ts';
import type { Features } from './features.ts';
import { startAtFirst } from '../features/topics.ts';

/** A shard holds calls through its elections, and a call that times out ends a connection that others use. */
const ANSWER_TIMEOUT_MS = 30_000;

/**
 * A topic that is new on this shard may have groups on the others, as when the shard itself is new. They are to read
 * these queues from the first message, even if they are offline now, so the other shards are asked for their names.
 */
export class NewTopics {
  readonly #parts: Features;
  readonly #task: BackgroundTask;
  /** No topic was waiting when the state had this `topicsChangedAt`. */
  #doneAt = -1;

  constructor(parts: Features) {
    this.#parts = parts;
    this.#task = new BackgroundTask(parts, 'finding the groups of new topics', () => this.#findGroups());
  }

  tick(): void {
    if (this.#parts.journal.state.topicsChangedAt !== this.#doneAt) this.#task.request();
  }

  async #findGroups(): Promise<void> {
    const { journal, settings, shardName } = this.#parts;
    const { topics, topicsChangedAt } = journal.state;
    const others = settings().shards.filter(({ name }) => name !== shardName);
    for (const topic of [...topics.values()].filter(({ awaitsGroups }) => awaitsGroups)) {
      const groups = await Promise.all(others.map((shard) => this.#ask(shard, topic.name)));
      if (topics.get(topic.name) === topic) this.#admit(topic, new Set(groups.flat()));
    }
    this.#doneAt = topicsChangedAt;
  }

  #admit({ name, settings, queues }: Topic, names: ReadonlySet<string>): void {
    const { journal, groups } = this.#parts;
    for (const group of names.values().filter((it) => !isInternalGroup(it))) {
      if (!subscriptionOf(journal.state, group, name)) groups.ensureSubscription(group, name, 'Shared');
      startAtFirst(journal, group, name, 0, queues.length);
    }
    journal.checkRoom('bookkeeping');
    journal.record({ kind: 'topic', name, settings, awaitsGroups: false });
  }

  async #ask({ name, peerAddress }: Shard, topic: string): Promise<string[]> {
    const operation: Operation = { type: 'groupsOfTopic', topic, onlyShared: true };
    const call = { type: 'call', operation, user: TRUSTED_USER, bytes: 0 } as const;
    const answer = await this.#parts.peers.ask(peerAddress, call, ANSWER_TIMEOUT_MS).catch(() => undefined);
    if (answer?.type !== 'result') throw new Refusal('Unavailable', `the shard ${name} did not answer`);
    return answer.value as string[];
  }
}
