import { Readable } from 'node:stream';
import { z } from 'zod';
import { SentMessage } from '../../runtime/control/messages.ts';
import { UserError } from '../platform/errors.ts';
import { readDurationMs } from './durations.ts';
import { Members } from './members.ts';
import { encodeItem, type OutputOptions, say } from './output.ts';
import type { PlaceOptions } from './resources.ts';

const MAX_BODY_BYTES = 4 * 1024 * 1024;
/** A batch of this size plus one body of the largest size still fits a control message in Base64. */
const BATCH = { count: 256, bytes: 1024 * 1024 };
const NEWLINE = 10;

export interface SendOptions extends PlaceOptions, OutputOptions {
  readonly lines?: boolean;
  readonly tag?: string;
  readonly key?: string[];
  readonly property?: string[];
  readonly delay?: string;
  readonly queue?: number;
  readonly shard?: string;
}

export async function send(
  name: string,
  topic: string,
  body: string | undefined,
  options: SendOptions,
): Promise<void> {
  const properties = readProperties(options);
  const members = await Members.find(name, options, 'BrokerCluster');
  const shard = members.shard(
    options.shard ?? String(Math.floor(Math.random() * members.shards.length)),
  ).name;
  using channel = await members.connect(members.masterOf(shard));
  const input = body === undefined || body === '-' ? process.stdin : Readable.from([Buffer.from(body)]);
  for await (const bodies of readBodies(input, options.lines === true)) {
    const bodiesBase64 = bodies.map((bytes) => bytes.toString('base64'));
    const answer = await channel.command({
      name: 'send',
      topic,
      queueId: options.queue ?? -1,
      bodiesBase64,
      properties,
    });
    const lines = z
      .array(SentMessage)
      .parse(answer)
      .map(({ id, queueId, queueOffset }) =>
        options.output !== 'text'
          ? encodeItem(options, { id, shard, queueId, queueOffset })
          : `${id} ${shard} queue ${queueId} ${queueOffset === undefined ? 'delayed' : `offset ${queueOffset}`}`,
      );
    say(lines.join('\n'));
  }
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
  if (pairs.flat().some((text) => text.includes('\u0001') || text.includes('\u0002')))
    throw new UserError(
      'a tag, key or property cannot hold the bytes 1 and 2, which RocketMQ separates them with',
    );
  return Object.fromEntries(pairs);
}

/** Yields batches of bodies as soon as they are read. Line ends are removed, and empty lines are skipped. */
async function* readBodies(input: AsyncIterable<Buffer>, byLine: boolean): AsyncGenerator<Buffer[]> {
  let rest: Buffer = Buffer.alloc(0);
  for await (const chunk of input) {
    rest = Buffer.concat([rest, chunk]);
    const end = byLine ? rest.lastIndexOf(NEWLINE) + 1 : 0;
    yield* inBatches(splitLines(rest.subarray(0, end)));
    rest = rest.subarray(end);
    if (rest.length > MAX_BODY_BYTES) throw new UserError(`a body is at most ${MAX_BODY_BYTES} bytes`);
  }
  if (!byLine && rest.length === 0) throw new UserError('the body is empty; give BODY, or pipe it in');
  yield* inBatches(byLine ? splitLines(rest) : [rest]);
}

/** Splits the bytes as Latin-1 text, which keeps every byte as it is. */
function splitLines(bytes: Buffer): Buffer[] {
  const lines = bytes
    .toString('latin1')
    .replace(/^\xEF\xBB\xBF/, '')
    .split(/\r?\n/);
  return lines.filter(Boolean).map((line) => Buffer.from(line, 'latin1'));
}

function* inBatches(bodies: readonly Buffer[]): Generator<Buffer[]> {
  for (let from = 0, to = 0; from < bodies.length; from = to) {
    for (let bytes = 0; to < bodies.length && to - from < BATCH.count && bytes < BATCH.bytes; to++)
      bytes += bodies[to]!.length;
    yield bodies.slice(from, to);
  }
}
