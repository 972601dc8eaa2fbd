import type { z } from 'zod';
import { getOrInsert } from '../../runtime/control/maps.ts';
import type { MessageCommand } from '../../runtime/control/message-commands.ts';
import { UserError } from '../platform/errors.ts';
import { ordinalOf } from '../platform/identity.ts';

/** A channel carries commands to one shard. It rejects with a UserError. */
export interface ShardChannel extends Disposable {
  command(command: MessageCommand): Promise<unknown>;
}

/** The commands about messages reach a BrokerCluster through this, whichever transport and rights they have. */
export class Broker {
  readonly shards: readonly string[];
  readonly #open: (shard: string) => Promise<ShardChannel>;
  readonly #channels = new Map<string, Promise<ShardChannel>>();
  #isClosed = false;

  constructor(shards: readonly string[], open: (shard: string) => Promise<ShardChannel>) {
    this.shards = shards;
    this.#open = open;
  }

  /** Finds a shard by its name or number. */
  shard(wanted: string): string {
    const found = this.shards.find((name) => [name, String(ordinalOf(name))].includes(wanted));
    if (!found) throw new UserError(`--shard: the shards are ${this.shards.join(', ')}`);
    return found;
  }

  /** After a failure, the next command takes a new connection, which may lead to a new master. */
  async ask<Answer>(shard: string, command: MessageCommand, answer: z.ZodType<Answer>): Promise<Answer> {
    if (this.#isClosed) throw new UserError('the command has ended');
    const opening = getOrInsert(this.#channels, shard, () => this.#open(shard));
    try {
      return answer.parse((await (await opening).command(command)) ?? null);
    } catch (error) {
      if (this.#channels.get(shard) === opening) this.#close(shard);
      throw error;
    }
  }

  /** Asks every shard, and returns the answers of those that have the topic or the group. */
  async askAll<Answer>(
    command: MessageCommand,
    answer: z.ZodType<Answer>,
  ): Promise<[shard: string, Answer][]> {
    const answers = await Promise.all(
      this.shards.map((shard) => this.ask(shard, command, answer.nullable())),
    );
    return answers.flatMap((it, at): [string, Answer][] => (it === null ? [] : [[this.shards[at]!, it]]));
  }

  [Symbol.dispose](): void {
    this.#isClosed = true;
    for (const shard of this.#channels.keys()) this.#close(shard);
  }

  #close(shard: string): void {
    this.#channels.get(shard)!.then(
      (channel) => channel[Symbol.dispose](),
      () => undefined,
    );
    this.#channels.delete(shard);
  }
}

export function noSuch(kind: 'topic' | 'consumer group', name: string): UserError {
  return new UserError(`the ${kind} "${name}" does not exist`);
}
