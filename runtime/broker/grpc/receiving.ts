import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { getOrInsert } from '../../control/maps.ts';
import type { Pop, Popped } from '../model/client-calls.ts';
import { Refusal } from '../model/failure.ts';
import type { Failure } from '../model/failure.ts';
import { retryTopic } from '../model/names.ts';
import type { ClientCall } from './client-call.ts';
import type { Gateway } from './gateway.ts';

const HOLD_MS = 10_000;
const PAUSE_AFTER_FAILURE_MS = 250;
/** A receive asks the other shards too once one has not answered for this long. */
const PATIENCE_MS = 500;

export interface Received extends Popped {
  readonly shard: string;
}

export interface Receive {
  readonly pop: Pop;
  readonly user: string;
  readonly call: ClientCall;
  /** It aborts when the consumer will wait no longer for new messages. */
  readonly pollEnd: AbortSignal;
  /** It aborts when an answer would come too late. Until then, pops that are under way are waited for. */
  readonly callEnd: AbortSignal;
  /** Takes messages that came after the receive had its answer. */
  giveBack(received: Received): void;
}

/** A topic on one shard, as the consumers of one group and filter see it. */
interface Source {
  readonly shard: string;
  readonly topic: string;
  readonly key: string;
}

/** A time in which a source is not worth a pop, because it had no message or refused. */
interface Rest {
  readonly over: Promise<unknown>;
  readonly refusal: Error | undefined;
  /** The consumers that have asked. Any other pops once, which tells the master its filter. */
  readonly clientIds: Set<string | undefined>;
}

/** How far one receive has come. */
interface Search {
  readonly pending: Map<Source, Promise<void>>;
  /** Only a source's latest answer counts, so a refusal that has passed is not reported. */
  readonly refusals: Map<Source, Error | undefined>;
  found?: Received;
  /** A refusal that waiting will not mend. */
  fault?: Error;
  isOver: boolean;
}

/** Pops from whichever shard has messages. Consumers with one group and filter share one wait on each shard that has none. */
export class Receiving {
  readonly #gateway: Gateway;
  readonly #rests = new Map<string, Rest>();
  /** For each shard, the pops that are overdue. A shard that has any is asked last, and is not waited for. */
  readonly #overdue = new Map<string, Set<object>>();
  #turn = 0;

  constructor(gateway: Gateway) {
    this.#gateway = gateway;
  }

  /** Resolves to nothing only if every shard has said that it has no message. */
  async receive(receive: Receive): Promise<Received | undefined> {
    const { pop, pollEnd, callEnd } = receive;
    const search: Search = { pending: new Map(), refusals: new Map(), isOver: false };
    const sources = this.#sourcesOf(receive);
    const isDecided = (): boolean => Boolean(search.found ?? search.fault) || callEnd.aborted;
    let pollEnded: Promise<unknown> | undefined;
    do {
      for (const source of sources) {
        if (isDecided() || search.pending.has(source)) continue;
        const rest = this.#rests.get(source.key);
        if (rest?.clientIds.has(pop.clientId)) search.refusals.set(source, rest.refusal);
        else await this.#ask(receive, search, source);
      }
      if (isDecided() || pollEnd.aborted) break;
      const changes = sources.map((it) => search.pending.get(it) ?? this.#rests.get(it.key)?.over);
      await Promise.race([
        (pollEnded ??= once(pollEnd, 'abort')),
        ...changes.map((it) => it ?? Promise.resolve()),
      ]);
    } while (!isDecided() && !pollEnd.aborted);
    while (!isDecided() && search.pending.size > 0)
      await Promise.race([once(callEnd, 'abort'), ...search.pending.values()]);
    search.isOver = true;
    return search.found ?? checkNoRefusal(search);
  }

  /** The group's retry topic has what was redriven. Each receive begins with another source. */
  #sourcesOf({ pop: { group, topic: own, filter }, user }: Receive): Source[] {
    const sources = this.#gateway.shards.flatMap((shard) =>
      [own, retryTopic(group)].map((topic) => ({
        shard,
        topic,
        key: `${user} ${group} ${topic} ${shard} ${own} ${filter?.language} ${filter?.expression}`,
      })),
    );
    const first = this.#turn++ % sources.length;
    const rotated = [...sources.slice(first), ...sources.slice(0, first)];
    return rotated.sort((a, b) => Number(this.#isSlow(a.shard)) - Number(this.#isSlow(b.shard)));
  }

  #isSlow(shard: string): boolean {
    return Boolean(this.#overdue.get(shard)?.size);
  }

  /** Resolves once the source has answered, or has been waited for long enough. */
  async #ask(receive: Receive, search: Search, source: Source): Promise<void> {
    const { shard } = source;
    const { promise, resolve } = Promise.withResolvers<void>();
    const timer = setTimeout(() => {
      getOrInsert(this.#overdue, shard, () => new Set()).add(timer);
      resolve();
    }, PATIENCE_MS);
    const answered = this.#pop(receive, search, source).finally(() => {
      clearTimeout(timer);
      this.#overdue.get(shard)?.delete(timer);
      search.pending.delete(source);
      resolve();
    });
    search.pending.set(source, answered);
    if (!this.#isSlow(shard)) await promise;
  }

  async #pop(receive: Receive, search: Search, source: Source): Promise<void> {
    const { pop, user, call } = receive;
    const { shard, topic } = source;
    const filter = topic === pop.topic ? pop.filter : undefined;
    let refusal: Error | undefined;
    try {
      const popped = await this.#gateway.call('pop', { ...pop, topic, filter }, { user, shard, call });
      if (popped.attempts.length > 0) {
        if (search.isOver || search.found) receive.giveBack({ ...popped, shard });
        else search.found = { ...popped, shard };
        return;
      }
    } catch (error) {
      const cause = error instanceof Refusal ? error.failure.cause : 'Internal';
      // A topic may be missing on a shard, and a user may read a topic without a right to all of its group's retries.
      const hasNothing = cause === 'NoTopic' || (cause === 'Forbidden' && topic !== pop.topic);
      if (!hasNothing) refusal = error as Error;
      // A pop that has ended with its call says nothing of the source, which other consumers share.
      if (refusal && (hasEndedWith(call, refusal) || (isBadRequest(cause) && topic === pop.topic))) {
        search.fault ??= refusal;
        return;
      }
    }
    search.refusals.set(source, refusal);
    const pause = (): Promise<void> => sleep(PAUSE_AFTER_FAILURE_MS);
    const wait = { group: pop.group, topic, filter, clientId: pop.clientId, holdMs: HOLD_MS };
    const begin = (): Rest => {
      const over = refusal ? pause() : this.#gateway.call('awaitPop', wait, { user, shard }).catch(pause);
      return { over: over.finally(() => this.#rests.delete(source.key)), refusal, clientIds: new Set() };
    };
    getOrInsert(this.#rests, source.key, begin).clientIds.add(pop.clientId);
  }
}

/** The core may find that the client's deadline has passed before the client has cancelled its call. */
function hasEndedWith({ isGivenUp, deadlineMs }: ClientCall, error: Error): boolean {
  if (isGivenUp) return true;
  return deadlineMs !== undefined && error instanceof Refusal && error.failure.isGivenUp === true;
}

/** What ails one shard must not hide the messages of the others, but a bad request is bad on all. */
function isBadRequest(cause: Failure['cause']): boolean {
  return cause !== 'Unavailable' && cause !== 'Internal';
}

function checkNoRefusal({ fault, refusals, pending }: Search): undefined {
  const refusal = fault ?? refusals.values().find((it) => it !== undefined);
  if (refusal) throw refusal;
  const [silent] = pending.keys();
  if (silent) throw new Refusal('Unavailable', `the shard ${silent.shard} did not answer in time`);
  return undefined;
}
