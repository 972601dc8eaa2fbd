import { isUtf8 } from 'node:buffer';
import { once } from 'node:events';
import { setTimeout } from 'node:timers/promises';
import { z } from 'zod';
import { decompressBody } from '../../runtime/control/compression.ts';
import { type ReadMessage, ReadMessages } from '../../runtime/control/messages.ts';
import { UserError } from '../platform/errors.ts';
import type { CommandChannel } from './command-channel.ts';
import { Members } from './members.ts';
import { encodeItem, type OutputOptions, say, warn } from './output.ts';
import type { PlaceOptions } from './resources.ts';
import { parseMomentMs } from './moments.ts';

const WAIT_MS = 1000;
/** These tries last much longer than a failover. */
const RECONNECT = { tries: 60, pauseMs: 500 };
const MAX_INFLATED_BYTES = 64 * 1024 * 1024;

export interface TailOptions extends PlaceOptions, OutputOptions {
  readonly from: string;
  readonly tags: string;
  readonly count?: number;
  readonly follow: boolean;
}

interface Cursor {
  readonly shard: string;
  channel: CommandChannel;
  /** The offsets are null while the shard does not have the topic. */
  offsets: number[] | null;
}

export async function tail(name: string, topic: string, options: TailOptions): Promise<void> {
  const at = readStart(options.from);
  const members = await Members.find(name, options, 'BrokerCluster');
  const cursors: Cursor[] = [];
  using channels = new DisposableStack();
  for (const { name: shard } of members.shards) {
    const channel = channels.use(await members.connect(members.masterOf(shard)));
    cursors.push({ shard, channel, offsets: await findPositions(channel, topic, at) });
  }
  if (cursors.every(({ offsets }) => !offsets)) {
    if (!options.follow) throw new UserError(`the topic "${topic}" does not exist`);
    warn(`the topic "${topic}" does not exist yet; waiting for it`);
  }
  let left = options.count ?? Infinity;
  const stop = new AbortController();
  process.stdout.once('error', () => stop.abort());
  const follow = async (cursor: Cursor): Promise<void> => {
    for (let failures = 0; !stop.signal.aborted;) {
      try {
        if (failures > 0) cursor.channel = channels.use(await reconnect(members, cursor));
        const messages = await readSome(cursor, topic, options);
        if (!messages) return;
        const shown = messages.sort((a, b) => a.storedAtMs - b.storedAtMs).slice(0, left);
        if (shown.length > 0)
          say(shown.map((message) => describe(cursor.shard, message, options)).join('\n'));
        if ((left -= shown.length) === 0) stop.abort();
        if (process.stdout.writableNeedDrain) await once(process.stdout, 'drain', { signal: stop.signal });
        failures = 0;
      } catch (error) {
        if (stop.signal.aborted) return;
        if (!(error instanceof UserError) || !options.follow || ++failures > RECONNECT.tries) throw error;
        if (failures === 1) warn(`${error.message}; trying again`);
        await setTimeout(RECONNECT.pauseMs);
      }
    }
  };
  await Promise.race([Promise.all(cursors.map(follow)), once(stop.signal, 'abort')]).finally(() =>
    stop.abort(),
  );
}

function readStart(text: string): 'First' | 'End' | number {
  if (text === 'first' || text === 'end') return text === 'first' ? 'First' : 'End';
  const fromMs = parseMomentMs(text, Date.now());
  if (!Number.isNaN(fromMs)) return Math.max(0, fromMs);
  throw new UserError(
    '--from: write first, end, a duration such as 10m, or a time such as 2030-01-31T09:00:00Z',
  );
}

async function findPositions(
  channel: CommandChannel,
  topic: string,
  at: 'First' | 'End' | number,
): Promise<number[] | null> {
  return z
    .array(z.int())
    .nullable()
    .parse(await channel.command({ name: 'positions', topic, at }));
}

async function reconnect(members: Members, { shard, channel }: Cursor): Promise<CommandChannel> {
  channel[Symbol.dispose]();
  await members.refresh();
  return members.connect(members.masterOf(shard));
}

/** Reads the next messages. It returns undefined at the end of the topic, unless the command follows the topic. */
async function readSome(
  cursor: Cursor,
  topic: string,
  { tags, follow }: TailOptions,
): Promise<ReadMessage[] | undefined> {
  const { channel, offsets: before } = cursor;
  if (!before) {
    if (!follow) return undefined;
    await setTimeout(WAIT_MS / 4);
    cursor.offsets = await findPositions(channel, topic, 'First');
    return [];
  }
  const command = { name: 'read', topic, offsets: before, tags, waitMs: follow ? WAIT_MS : 0 } as const;
  const { messages, offsets } = ReadMessages.parse(await channel.command(command));
  cursor.offsets = offsets;
  return follow || offsets.some((offset, at) => offset !== (before[at] ?? 0)) ? messages : undefined;
}

function describe(shard: string, message: ReadMessage, { output }: OutputOptions): string {
  const { queueId, queueOffset, reconsumeTimes, properties } = message;
  const storedAt = new Date(message.storedAtMs).toISOString();
  const bytes = decompressBody(
    Buffer.from(message.bodyBase64, 'base64'),
    message.systemFlag,
    MAX_INFLATED_BYTES,
  );
  const body = bytes && isUtf8(bytes) ? bytes.toString() : undefined;
  if (output !== 'text') {
    const content =
      body === undefined ? { bodyBase64: bytes?.toString('base64') ?? message.bodyBase64 } : { body };
    const facts = {
      id: properties.UNIQ_KEY,
      shard,
      queueId,
      queueOffset,
      storedAt,
      reconsumeTimes,
      properties,
    };
    return encodeItem({ output }, { ...facts, ...content, isCompressed: bytes ? undefined : true });
  }
  const labels = [properties.TAGS && `tag=${properties.TAGS}`, properties.KEYS && `keys=${properties.KEYS}`];
  const text = body ?? (bytes ? `(${bytes.length} bytes that are not text)` : '(compressed)');
  return [storedAt, `${shard}/${queueId}@${queueOffset}`, ...labels, text]
    .filter(Boolean)
    .join(' ')
    .replaceAll('\n', '\\n');
}
