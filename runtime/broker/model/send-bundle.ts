import { Refusal } from './failure.ts';
import type { Failure } from './failure.ts';
import { RecordType } from './layout.ts';
import { MAX_BODY_BYTES, layOutMessage, messageRecordBytes, textBytes } from './message-record.ts';
import type { NewMessage } from './message-record.ts';
import { isName } from './names.ts';
import { MAX_PROPERTIES_BYTES } from './properties.ts';
import { recordSize } from './record.ts';

/** No bundle of several sends is larger. */
export const MAX_BUNDLE_BYTES = 256 * 1024;
/** A master admits a bundle whole, so a tenant that it holds back has bundles of this size. */
export const HELD_BUNDLE_BYTES = 16 * 1024;

/** A send is what a producer gets one answer for. Its messages are stored together or not at all. */
export interface Send {
  /** A negative id leaves the choice to the broker. */
  readonly queueId: number;
  readonly messages: readonly NewMessage[];
}

/** The sends of a bundle have these in common. */
export interface SendTerms {
  readonly topic: string;
  /** A missing topic is created with this many queues. With 0, it is not created. */
  readonly createQueues: number;
  /** This limit applies to a send to a retry topic. Without it, the group's limit applies. */
  readonly maxRetries: number | undefined;
  /** The producer fetches the checks of its transactions with `takeCheck`, so none may be pushed to its connection. */
  readonly takesChecks?: boolean;
}

/**
 * A bundle is one or more sends that are scheduled, forwarded and acknowledged as one call. Each is still stored or
 * refused just as it would be alone.
 */
export interface SendBundle extends SendTerms {
  readonly type: 'send';
  /** The messages of all the sends lie here back to back, as log records that lack only their place. */
  readonly records: Uint8Array;
  /** These two lists have an item for each send. */
  readonly queueIds: readonly number[];
  readonly messageCounts: readonly number[];
}

/** This says where the sends of a bundle went. A bundle of one send that is refused gets a failure instead. */
export interface Stored {
  /** A status other than `Acknowledged` is given only under `onTimeout: RocketMQCodes`. */
  readonly status: 'Acknowledged' | 'FlushTimeout' | 'NoReplica' | 'ReplicaTimeout';
  /** These two lists have an item for each send, which is that of its first message. */
  readonly queueIds: readonly number[];
  readonly queueOffsets: readonly number[];
  /** This list has an item for each message. */
  readonly logOffsets: readonly number[];
  /** If any send was refused, this has an item for each. The other lists have zeros for those that were. */
  readonly refusals?: readonly (Failure | null)[];
  /** The master is holding this tenant's sends back for the sake of others, so front ends should bring them in small steps. */
  heldBy?: 'Quota' | 'Share';
}

/** Refuses the messages of a send if no shard could ever store them. */
export function checkSendSize(messages: readonly NewMessage[]): void {
  let bodyBytes = 0;
  for (const { body, properties } of messages) {
    bodyBytes += body.length;
    if (textBytes(properties) > MAX_PROPERTIES_BYTES)
      throw new Refusal(
        'IllegalMessage',
        `the properties are over the limit of ${MAX_PROPERTIES_BYTES} bytes`,
      );
  }
  if (bodyBytes > MAX_BODY_BYTES)
    throw new Refusal(
      'IllegalMessage',
      `a body of ${bodyBytes} bytes is over the limit of ${MAX_BODY_BYTES}`,
    );
}

/** Lays out sends that have passed `checkSendSize`. The records have their memory to themselves. */
export function bundleSends(
  terms: SendTerms,
  sends: readonly Send[],
  allocate = (bytes: number): Buffer => Buffer.allocUnsafeSlow(bytes),
): SendBundle {
  const topic = Buffer.from(topicInRecords(terms));
  const queueIds = sends.map(({ queueId }) => queueId);
  const messageCounts = sends.map(({ messages }) => messages.length);
  let bytes = 0;
  for (const { messages } of sends)
    for (const message of messages) bytes += messageRecordBytes(RecordType.message, message, topic);
  const records = allocate(bytes);
  let position = 0;
  for (const { messages } of sends)
    for (const message of messages)
      position = layOutMessage(records, RecordType.message, message, topic, position);
  return withTerms(terms, records, queueIds, messageCounts);
}

/** Lays out one send, or refuses it for its size. */
export function bundleOne(request: SendTerms & Send): SendBundle {
  checkSendSize(request.messages);
  return bundleSends(request, [request]);
}

/** A text that is no name may not fit in a record. The core refuses its sends, since no topic has it. */
export function topicInRecords({ topic }: SendTerms): string {
  return isName(topic) ? topic : '';
}

/** Returns the position that is `count` records further on. */
export function skipRecords(records: Buffer, position: number, count: number): number {
  for (let left = count; left > 0; left--) position += recordSize(records, position);
  return position;
}

/** Gives each send a bundle of its own. */
export function splitBundle(bundle: SendBundle): SendBundle[] {
  const { queueIds, messageCounts } = bundle;
  const records = asBuffer(bundle.records);
  let end = 0;
  return messageCounts.map((count, at) => {
    const start = end;
    end = skipRecords(records, start, count);
    return withTerms(bundle, records.subarray(start, end), [queueIds[at]!], [count]);
  });
}

/** Makes the answer to a bundle from those to the parts that `splitBundle` gave. */
export function joinOutcomes({ messageCounts }: SendBundle, outcomes: readonly (Stored | Failure)[]): Stored {
  const stored = outcomes.map((outcome) => ('status' in outcome ? outcome : undefined));
  return {
    status: stored.find((it) => it && it.status !== 'Acknowledged')?.status ?? 'Acknowledged',
    queueIds: stored.map((it) => it?.queueIds[0] ?? 0),
    queueOffsets: stored.map((it) => it?.queueOffsets[0] ?? 0),
    logOffsets: stored.flatMap(
      (it, at) => it?.logOffsets ?? Array.from({ length: messageCounts[at]! }, () => 0),
    ),
    refusals: stored.includes(undefined) ? outcomes.map((it) => ('status' in it ? null : it)) : undefined,
  };
}

/** Bytes come from another thread or another member as a plain Uint8Array. */
export function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.isBuffer(bytes) ? bytes : Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

function withTerms(
  { topic, createQueues, maxRetries, takesChecks }: SendTerms,
  records: Buffer,
  queueIds: readonly number[],
  messageCounts: readonly number[],
): SendBundle {
  return { type: 'send', topic, createQueues, maxRetries, takesChecks, records, queueIds, messageCounts };
}
