import type { Shard } from '../../control/settings.ts';
import { PeerError } from '../model/peers.ts';
import type { Peers, Question, TopicTable } from '../model/peers.ts';
import type { ShardState, TopicSettings } from '../model/shard-state.ts';

/** A lookup waits this long for the other shards, and then goes by what they last said. */
const PATIENCE_MS = 500;

/** A member that is catching up may lack topics, so it does not answer. */
export function describeTopics(
  { topics, topicsChangedAt: version }: ShardState,
  isCaughtUp: boolean,
  question: Question<'topics'>,
): TopicTable {
  if (!isCaughtUp) throw new PeerError('Declined', 'this member is still catching up');
  if (question.version === version) return { version };
  return { version, topics: [...topics.values()].map(({ name, settings }) => [name, settings]) };
}

interface KnownTopics {
  version: number;
  topics: Map<string, TopicSettings>;
  /** The last question to this shard timed out, so lookups do not wait for the next. */
  isSilent: boolean;
}

/** Keeps the topics of the cluster's other shards, which it asks their members for. */
export class Siblings {
  readonly #peers: Peers;
  readonly #others: () => readonly Shard[];
  readonly #known = new Map<string, KnownTopics>();
  readonly #asking = new Set<string>();
  #round: Promise<void> = Promise.resolve();
  #nextRound: Promise<void> | undefined;

  constructor(peers: Peers, others: () => readonly Shard[]) {
    this.#peers = peers;
    this.#others = others;
  }

  find(shard: string, topic: string): TopicSettings | undefined {
    return this.#known.get(shard)?.topics.get(topic);
  }

  topicNames(): string[] {
    return this.#others().flatMap(({ name }) => [...(this.#known.get(name)?.topics.keys() ?? [])]);
  }

  /** Resolves after a round of questions that began after the call, so a topic just created is seen. */
  refresh(): Promise<void> {
    this.#nextRound ??= this.#round.then(async () => {
      [this.#round, this.#nextRound] = [this.#nextRound!, undefined];
      await Promise.all(this.#others().map((shard) => this.#askUnlessSilent(shard)));
    });
    return this.#nextRound;
  }

  async #askUnlessSilent(shard: Shard): Promise<void> {
    if (this.#asking.has(shard.name)) return;
    const known = this.#known.get(shard.name) ?? { version: -1, topics: new Map(), isSilent: false };
    this.#known.set(shard.name, known);
    const asked = this.#ask(shard, known);
    if (!known.isSilent) await asked;
  }

  async #ask({ name, peerAddress }: Shard, known: KnownTopics): Promise<void> {
    this.#asking.add(name);
    try {
      const question = { type: 'topics', version: known.version } as const;
      const { version, topics } = await this.#peers.ask(peerAddress, question, PATIENCE_MS);
      Object.assign(known, { version, topics: topics ? new Map(topics) : known.topics, isSilent: false });
    } catch (error) {
      known.isSilent = error instanceof PeerError && error.code === 'TimedOut';
    }
    this.#asking.delete(name);
  }
}
