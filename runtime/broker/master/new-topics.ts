import type { Problem } from '../../control/report.ts';
import type { Shard } from '../../control/settings.ts';
import type { Journal } from '../features/journal.ts';
import { admitGroups } from '../features/new-topics.ts';
import type { Clock } from '../model/clock.ts';
import { Refusal } from '../model/failure.ts';
import { TRUSTED_USER } from '../model/messages.ts';
import type { Operation } from '../model/messages.ts';
import type { Peers } from '../model/peers.ts';
import { BackgroundTask } from './background-task.ts';

/** A shard may hold the call through an election before it serves it. */
const ANSWER_TIMEOUT_MS = 10_000;

interface Dependencies {
  readonly shardName: string;
  readonly journal: Journal & { readonly hasEnded: boolean };
  readonly clock: Clock;
  readonly peers: Peers;
  readonly settings: () => { readonly shards: readonly Shard[] };
  readonly warn: (problem: Problem) => void;
}

/**
 * A topic that is new on this shard may have groups on the others, as when the shard itself is new. They are to read
 * these queues from the first message, even if they are offline now, so the other shards are asked for their names.
 */
export class NewTopics {
  readonly #parts: Dependencies;
  readonly #task: BackgroundTask;
  /** No topic was waiting when the state had this `topicsChangedAt`. */
  #doneAt = -1;

  constructor(parts: Dependencies) {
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
      if (topics.get(topic.name) === topic) admitGroups(journal, topic, new Set(groups.flat()));
    }
    this.#doneAt = topicsChangedAt;
  }

  async #ask({ name, peerAddress }: Shard, topic: string): Promise<string[]> {
    const operation: Operation = { type: 'groupsOfTopic', topic, onlyShared: true };
    const call = { type: 'call', operation, user: TRUSTED_USER, bytes: 0 } as const;
    const answer = await this.#parts.peers.ask(peerAddress, call, ANSWER_TIMEOUT_MS).catch(() => undefined);
    if (answer?.type !== 'result') throw new Refusal('Unavailable', `the shard ${name} did not answer`);
    return answer.value as string[];
  }
}
