import { isUtf8 } from 'node:buffer';
import { decompressBody } from '../../runtime/control/compression.ts';
import { type DeadLetter, describeDeadLetter } from '../../runtime/control/dead-letters.ts';
import type { Outcome, ReadMessage } from '../../runtime/control/message-commands.ts';
import { encodeItem, type OutputOptions } from './output.ts';

export const MAX_INFLATED_BYTES = 64 * 1024 * 1024;
export const DEAD_LETTER_PREFIX = '%DLQ%';

/** `tail` and `find` print this for each message, and `send` reads it back. */
export interface ShownMessage {
  readonly id: string | undefined;
  readonly shard: string;
  readonly queueId: number;
  readonly queueOffset: number;
  readonly storedAt: string;
  readonly reconsumeTimes: number;
  readonly properties: Readonly<Record<string, string>>;
  readonly body?: string;
  /** A body that is not UTF-8 is given in this form instead. */
  readonly bodyBase64?: string;
  /** The body could not be decompressed. `systemFlag` says how it is compressed. */
  readonly isCompressed?: boolean;
  readonly systemFlag?: number;
  readonly deadLetter?: DeadLetter;
  readonly groups?: readonly Outcome[];
}

const REASONS: Record<NonNullable<DeadLetter['reason']>, string> = {
  Threw: 'its method threw',
  Crashed: 'its worker was lost',
  TimedOut: 'its method passed its timeout',
  LeaseExpired: 'its lease ran out',
  GaveUp: 'its consumer failed on it',
  Requested: 'its consumer asked for that',
};

const STATES: Record<Outcome['state'], string> = {
  Unread: 'not yet read',
  Leased: 'leased to a consumer',
  Consumed: 'consumed',
  FilteredOut: 'filtered out',
  Retrying: 'being retried',
  DeadLetter: 'dead letter',
  Redriven: 'redriven',
  Unknown: 'not known',
};

export function toShown(topic: string, shard: string, message: ReadMessage): ShownMessage {
  const { queueId, queueOffset, reconsumeTimes, properties, systemFlag, bodyBase64 } = message;
  const storedAt = new Date(message.storedAtMs).toISOString();
  const facts = {
    id: properties.UNIQ_KEY,
    shard,
    queueId,
    queueOffset,
    storedAt,
    reconsumeTimes,
    properties,
  };
  const deadLetter = topic.startsWith(DEAD_LETTER_PREFIX) ? describeDeadLetter(message) : undefined;
  const bytes = decompressBody(Buffer.from(bodyBase64, 'base64'), systemFlag, MAX_INFLATED_BYTES);
  if (!bytes) return { ...facts, bodyBase64, isCompressed: true, systemFlag, deadLetter };
  return {
    ...facts,
    ...(isUtf8(bytes) ? { body: bytes.toString() } : { bodyBase64: bytes.toString('base64') }),
    deadLetter,
  };
}

export function describeMessage(message: ShownMessage, options: OutputOptions): string {
  if (options.output !== 'text') return encodeItem(options, message);
  const { id, shard, queueId, queueOffset, storedAt, properties, deadLetter, groups } = message;
  const place = `${shard}/${queueId}@${queueOffset}`;
  const labels = describeLabels({ id: groups && id, tag: properties.TAGS, keys: properties.KEYS });
  const notes = groups?.map(describeOutcome) ?? (deadLetter ? [describeFailure(deadLetter)] : []);
  return [[storedAt, place, ...labels, describeBody(message)].join(' '), ...notes]
    .map((line) => line.replaceAll('\n', '\\n'))
    .join('\n  ');
}

export function describeLabels(labels: Readonly<Record<string, string | undefined>>): string[] {
  return Object.entries(labels).flatMap(([name, value]) => (value ? `${name}=${value}` : []));
}

export function describeFailure({ reason, error, tries, at }: DeadLetter): string {
  const why = reason ? `: ${REASONS[reason]}${error ? ` ${error}` : ''} (${reason})` : '';
  return `dead letter since ${at}, after ${countOf(tries, 'try', 'tries')}${why}`;
}

export function countOf(count: number, one: string, many = `${one}s`): string {
  return `${count} ${count === 1 ? one : many}`;
}

function describeBody({ body, bodyBase64 = '', isCompressed }: ShownMessage): string {
  return (
    body ??
    (isCompressed ? '(compressed)' : `(${Buffer.byteLength(bodyBase64, 'base64')} bytes that are not text)`)
  );
}

function describeOutcome({ group, state, tries, nextTryAt, deadLetter }: Outcome): string {
  if (deadLetter) return `${group}: ${describeFailure(deadLetter)}`;
  const parts = [
    STATES[state],
    tries && `${countOf(tries, 'try', 'tries')} so far`,
    nextTryAt && `the next at ${nextTryAt}`,
  ];
  return `${group}: ${parts.filter(Boolean).join(', ')}`;
}
