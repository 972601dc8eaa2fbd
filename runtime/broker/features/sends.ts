import type { BrokerSettings } from '../../control/settings.ts';
import { Refusal, unsupported } from '../model/failure.ts';
import { Head, Trait } from '../model/layout.ts';
import { copyMessage, messageProperties } from '../model/message-record.ts';
import { TRACE_TOPIC, deadLetterTopic, groupOfTopic, retryTopic } from '../model/names.ts';
import { RecordType, recordSize } from '../model/record.ts';
import { asBuffer, skipRecords } from '../model/send-bundle.ts';
import type { SendBundle, Stored } from '../model/send-bundle.ts';
import type { AppendedQueue, Topic } from '../model/shard-state.ts';
import { withQueues } from '../model/topic-settings.ts';
import type { Access } from './access.ts';
import { deadLetter, sourceOf } from './dead-letters.ts';
import { readRequestedDeferral } from './deferral.ts';
import type { RequestedDeferral } from './deferral.ts';
import type { Journal } from './journal.ts';
import { isSpent } from './retries.ts';
import { addTimer } from './timers.ts';
import { ensureCopyTopic, ensureTopic, noQueue, noTopic, setTopic } from './topics.ts';
import { prepare, producerGroupOf } from './transactions.ts';

export interface SendContext {
  readonly access: Access;
  readonly settings: BrokerSettings;
  readonly nowMs: number;
  /** A number from 0 to below 1. It picks the queues of the sends that name none. */
  readonly draw: number;
}

export interface Appended extends Omit<Stored, 'status' | 'refusals'> {
  /** It differs from the bundle's topic if the message has become a dead letter. */
  readonly topic: string;
  /** Set if the send has opened a transaction. */
  readonly producerGroup?: string;
}

/** Tells whether the messages go straight to their queues, as they are. */
export function isPlain({ topic, records: bytes }: SendBundle): boolean {
  if (retryGroupOf(topic) !== undefined) return false;
  const records = asBuffer(bytes);
  for (let at = 0; at < records.length; at += recordSize(records, at))
    if (records[at + Head.traits]! & Trait.mayDefer) return false;
  return true;
}

/** Appends every send of a plain bundle, or refuses them all. */
export function appendPlain(journal: Journal, bundle: SendBundle, context: SendContext): Appended {
  const records = asBuffer(bundle.records);
  const queues = chooseQueues(journal, bundle, context);
  const queueOffsets = [];
  const logOffsets: number[] = [];
  // The sends that follow one another to the same queue are appended in one step.
  for (let send = 0, position = 0; send < queues.length;) {
    const queue = queues[send]!;
    let count = 0;
    for (; queues[send] === queue; count += bundle.messageCounts[send++]!)
      queueOffsets.push(queue.length + count);
    const end = skipRecords(records, position, count);
    journal.appendLaidOut(records.subarray(position, end), queue, context.nowMs, logOffsets);
    position = end;
  }
  return { topic: bundle.topic, queueIds: queues.map(({ queueId }) => queueId), queueOffsets, logOffsets };
}

/** Appends a bundle of one send, which may ask for a delay or a transaction, or be a consumer's retry. */
export function appendSend(journal: Journal, send: SendBundle, context: SendContext): Appended {
  const { topic } = send;
  const { access, nowMs } = context;
  const records = asBuffer(send.records);
  const deferral = readDeferralAt(records, 0, nowMs);
  const group = retryGroupOf(topic);
  if (send.messageCounts[0]! > 1) checkBatch(records, group, nowMs);
  if (!deferral && group === undefined) return appendPlain(journal, send, context);

  // The trace topic is nobody's, and only what is in its queues can be deleted to make room.
  if (topic === TRACE_TOPIC && access.isTenant) throw unsupported('delays or transactions in traces');
  const queue = chooseQueues(journal, send, context)[0]!;
  const message = copyMessage(records);
  const place = { topic, queueIds: [queue.queueId], queueOffsets: [queue.length] };
  const at = (logOffset: number): Appended => ({ ...place, logOffsets: [logOffset] });
  if (group !== undefined) {
    const source = sourceOf(journal.state, topic, message.properties);
    if (source) access.check(journal.state, 'subscribe', source);
    if (isSpent(journal.state, group, message, send.maxRetries))
      return { ...at(deadLetter(journal, group, { message, source }, nowMs)), topic: deadLetterTopic(group) };
    ensureCopyTopic(journal, topic, source);
  }
  if (!deferral) return at(journal.append(RecordType.message, message, queue, nowMs).offset);
  if (deferral.kind === 'Timer') return at(addTimer(journal, message, queue, deferral.dueMs, nowMs));
  const id = prepare(journal, message, queue, { dueMs: deferral.dueMs, user: access.user }, nowMs);
  return { ...at(id), producerGroup: producerGroupOf(message) };
}

function retryGroupOf(topic: string): string | undefined {
  const group = groupOfTopic(topic);
  return group !== undefined && topic === retryTopic(group) ? group : undefined;
}

function readDeferralAt(records: Buffer, position: number, nowMs: number): RequestedDeferral | undefined {
  if (!(records[position + Head.traits]! & Trait.mayDefer)) return undefined;
  return readRequestedDeferral(messageProperties(records.subarray(position)), nowMs);
}

/** A batch is stored whole or not at all, so it has no message that could be refused by itself. RocketMQ agrees. */
function checkBatch(records: Buffer, retryGroup: string | undefined, nowMs: number): void {
  for (let at = 0; at < records.length; at += recordSize(records, at))
    if (readDeferralAt(records, at, nowMs)) throw unsupported('delays or transactions in a batch');
  if (retryGroup !== undefined) throw unsupported('a batch to a retry topic');
}

function findOrCreateTopic(
  journal: Journal,
  { topic, queueIds, createQueues }: SendBundle,
  { settings: { autoCreateTopics }, access }: SendContext,
): Topic<'Appended'> {
  const known = journal.state.topics.get(topic);
  if (known) return known;
  if (topic === TRACE_TOPIC || journal.state.groups.has(groupOfTopic(topic) ?? ''))
    return ensureTopic(journal, topic);
  const mayCreate = autoCreateTopics && groupOfTopic(topic) === undefined && access.mayCreate(topic);
  if (!mayCreate || createQueues <= Math.max(0, queueIds[0]!)) throw noTopic(topic);
  return setTopic(journal, topic, withQueues(createQueues), access.user);
}

/** Returns the queue of each send. Those that name none are shared out evenly, in runs, from a queue that is drawn. */
function chooseQueues(journal: Journal, bundle: SendBundle, context: SendContext): AppendedQueue[] {
  const { name: topic, settings, queues } = findOrCreateTopic(journal, bundle, context);
  const { isWritable, writeQueues } = settings;
  if (!isWritable) throw new Refusal('Forbidden', `the topic ${topic} is closed to sends by its permission`);
  return bundle.queueIds.map((queueId, at, { length }) => {
    if (queueId >= writeQueues) throw noQueue({ topic, queueId }, writeQueues);
    return queues[
      queueId < 0 ? Math.floor((context.draw + at / length) * writeQueues) % writeQueues : queueId
    ]!;
  });
}
