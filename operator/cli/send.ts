import { Readable } from 'node:stream';
import { z } from 'zod';
import {
  type Copy,
  MAX_BATCH,
  type MessageCommand,
  SentMessage,
} from '../../runtime/control/message-commands.ts';
import { UserError } from '../platform/errors.ts';
import type { Broker } from './broker.ts';
import { readDurationMs } from './durations.ts';
import { encodeItem, type OutputOptions, sayInTurn } from './output.ts';
import { type BrokerOptions, reachBroker } from './reach-broker.ts';
import { type Draft, hasSeparator, type InputOptions, readDrafts, SEPARATOR_ERROR } from './send-input.ts';

/** A batch of this size plus one body of the largest size still fits a command. It is small, so a quota soon lets it by. */
const BATCH_BYTES = 256 * 1024;

export interface SendOptions extends BrokerOptions, OutputOptions, InputOptions {
  readonly tag?: string;
  readonly key?: string[];
  readonly property?: string[];
  readonly delay?: string;
  readonly queue?: number;
  readonly shard?: string;
}

export interface SendRequest {
  readonly topic: string;
  readonly shard: string;
  readonly queueId?: number;
  /** Every message gets these, in place of its own with the same names. */
  readonly properties: Record<string, string>;
}

export async function send(
  name: string,
  topic: string,
  body: string | undefined,
  options: SendOptions,
): Promise<void> {
  const properties = readProperties(options);
  using broker = await reachBroker(name, options);
  const { shards } = broker;
  const shard = broker.shard(options.shard ?? shards[Math.floor(Math.random() * shards.length)]!);
  const isPiped = body === undefined || body === '-';
  const input = isPiped ? process.stdin : Readable.from([Buffer.from(body)]);
  const drafts = readDrafts(input, { ...options, raw: options.raw ?? (!isPiped && !options.messages) });
  for await (const sent of sendMessages(
    broker,
    { topic, shard, queueId: options.queue, properties },
    drafts,
  )) {
    const lines = sent.map(({ id, queueId, queueOffset }) =>
      options.output !== 'text'
        ? encodeItem(options, { id, shard, queueId, queueOffset })
        : `${id} ${shard} queue ${queueId} ${queueOffset === undefined ? 'delayed' : `offset ${queueOffset}`}`,
    );
    await sayInTurn(lines.join('\n'));
  }
}

/** Sends the drafts in their order, and yields where each batch was stored. They are all copies, or none is. */
export async function* sendMessages(
  broker: Broker,
  { topic, shard, queueId = -1, properties }: SendRequest,
  drafts: AsyncIterable<readonly Draft[]> | Iterable<readonly Draft[]>,
): AsyncGenerator<SentMessage[]> {
  for await (const some of drafts) {
    for (const batch of inBatches(some)) {
      const command: MessageCommand = batch.every(isCopy)
        ? { name: 'copy', topic, queueId, properties, copies: batch }
        : {
            name: 'send',
            topic,
            queueId,
            properties,
            bodiesBase64: batch.map(({ bodyBase64 }) => bodyBase64),
          };
      yield await broker.ask(shard, command, z.array(SentMessage));
    }
  }
}

function isCopy(draft: Draft): draft is Copy {
  return 'properties' in draft;
}

function readProperties({ tag, key, property = [], delay }: SendOptions): Record<string, string> {
  const pairs = property.map((pair): [string, string] => {
    const at = pair.indexOf('=');
    if (at < 1) throw new UserError(`--property: write NAME=VALUE, not "${pair}"`);
    return [pair.slice(0, at), pair.slice(at + 1)];
  });
  if (key?.some((text) => text.includes(' '))) throw new UserError('--key: a key cannot hold a space');
  if (tag) pairs.push(['TAGS', tag]);
  if (key) pairs.push(['KEYS', key.join(' ')]);
  if (delay) pairs.push(['TIMER_DELAY_MS', String(Math.ceil(readDurationMs('--delay', delay)))]);
  const properties = Object.fromEntries(pairs);
  if (hasSeparator(properties)) throw new UserError(SEPARATOR_ERROR);
  return properties;
}

function* inBatches(drafts: readonly Draft[]): Generator<Draft[]> {
  for (let from = 0, to = 0; from < drafts.length; from = to) {
    for (let bytes = 0; to < drafts.length && to - from < MAX_BATCH && bytes < BATCH_BYTES; to++) {
      const draft = drafts[to]!;
      bytes += draft.bodyBase64.length + (isCopy(draft) ? JSON.stringify(draft.properties).length : 0);
    }
    yield drafts.slice(from, to);
  }
}
