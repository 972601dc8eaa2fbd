import type { BrokerSettings } from '../../control/settings.ts';
import type { Send } from '../model/client-calls.ts';
import { Refusal, unsupported } from '../model/failure.ts';
import { MAX_BODY_BYTES } from '../model/message-record.ts';
import type { Message } from '../model/message-record.ts';
import { TRACE_TOPIC, deadLetterTopic, groupOfTopic, retryTopic } from '../model/names.ts';
import { MAX_PROPERTIES_BYTES, isOverLimit } from '../model/properties.ts';
import { RecordType } from '../model/record.ts';
import type { AppendedQueue, Topic } from '../model/shard-state.ts';
import { withQueues } from '../model/topic-settings.ts';
import type { Access } from './access.ts';
import { deadLetter, sourceOf } from './dead-letters.ts';
import { readRequestedDeferral } from './deferral.ts';
import type { Journal } from './journal.ts';
import { isSpent } from './retries.ts';
import { addTimer } from './timers.ts';
import { ensureCopyTopic, ensureTopic, noQueue, noTopic, setTopic } from './topics.ts';
import { prepare, producerGroupOf } from './transactions.ts';

/** The log adds about this much to a message. In a batch of small messages, that is most of what is stored. */
const RECORD_OVERHEAD_BYTES = 80;

export interface SendContext {
  readonly access: Access;
  readonly settings: BrokerSettings;
  readonly nowMs: number;
  /** A number from 0 to below 1. It picks the queue of a send that names none. */
  readonly draw: number;
}

export interface Appended {
  /** It differs from the request's topic if the message has become a dead letter. */
  readonly topic: string;
  readonly queueId: number;
  readonly queueOffset: number;
  readonly logOffsets: readonly number[];
  /** Set if the send has opened a transaction whose checks may be pushed to its connection. */
  readonly producerGroup?: string;
}

/** Returns about how much of the log the messages take, or refuses them if no shard could ever store them. */
export function measureMessages(messages: readonly Message[]): number {
  let [bodyBytes, otherBytes] = [0, 0];
  for (const { body, properties } of messages) {
    bodyBytes += body.length;
    otherBytes += RECORD_OVERHEAD_BYTES + properties.length;
    if (isOverLimit(properties))
      throw new Refusal(
        'IllegalMessage',
        `the properties are over the limit of ${MAX_PROPERTIES_BYTES} bytes`,
      );
  }
  if (bodyBytes <= MAX_BODY_BYTES) return bodyBytes + otherBytes;
  throw new Refusal('IllegalMessage', `a body of ${bodyBytes} bytes is over the limit of ${MAX_BODY_BYTES}`);
}

export function appendSend(journal: Journal, request: Send, context: SendContext): Appended {
  const { topic, messages } = request;
  const { access, nowMs } = context;
  const deferral = readRequestedDeferral(messages[0]!.properties, nowMs);
  if (messages.length > 1) checkBatch(request, nowMs);
  const queue = chooseQueue(findOrCreateTopic(journal, request, context), request, context.draw);
  const { queueId, length: queueOffset } = queue;
  const group = groupOfTopic(topic);
  const isRetry = group !== undefined && topic === retryTopic(group);
  if (!deferral && !isRetry) {
    const logOffsets = messages.map((it) => journal.append(RecordType.message, it, queue, nowMs).offset);
    return { topic, queueId, queueOffset, logOffsets };
  }

  const message = messages[0]!;
  const at = (logOffset: number): Appended => ({ topic, queueId, queueOffset, logOffsets: [logOffset] });
  if (isRetry) {
    const source = sourceOf(journal.state, topic, message.properties);
    if (source) access.check(journal.state, 'subscribe', source);
    if (isSpent(journal.state, group, message, request.maxRetries))
      return { ...at(deadLetter(journal, group, { message, source }, nowMs)), topic: deadLetterTopic(group) };
    ensureCopyTopic(journal, topic, source);
  }
  if (!deferral) return at(journal.append(RecordType.message, message, queue, nowMs).offset);
  if (deferral.kind === 'Timer') return at(addTimer(journal, message, queue, deferral.dueMs, nowMs));
  const id = prepare(journal, message, queue, { dueMs: deferral.dueMs, user: access.user }, nowMs);
  return request.takesChecks ? at(id) : { ...at(id), producerGroup: producerGroupOf(message) };
}

/** A batch is stored whole or not at all, so it has no message that could be refused by itself. RocketMQ agrees. */
function checkBatch({ topic, messages }: Send, nowMs: number): void {
  if (messages.some(({ properties }) => readRequestedDeferral(properties, nowMs)))
    throw unsupported('delays or transactions in a batch');
  if (topic === retryTopic(groupOfTopic(topic) ?? '')) throw unsupported('a batch to a retry topic');
}

function findOrCreateTopic(
  journal: Journal,
  { topic, queueId, createQueues }: Send,
  { settings: { autoCreateTopics }, access }: SendContext,
): Topic<'Appended'> {
  const known = journal.state.topics.get(topic);
  if (known) return known;
  if (topic === TRACE_TOPIC || journal.state.groups.has(groupOfTopic(topic) ?? ''))
    return ensureTopic(journal, topic);
  if (!autoCreateTopics || groupOfTopic(topic) !== undefined || createQueues <= Math.max(0, queueId))
    throw noTopic(topic);
  return setTopic(journal, topic, withQueues(createQueues), access.user);
}

/** A negative queue id leaves the choice to the broker. */
function chooseQueue(
  { name, settings, queues }: Topic<'Appended'>,
  request: Send,
  draw: number,
): AppendedQueue {
  if (!settings.isWritable)
    throw new Refusal('Forbidden', `the topic ${name} is closed to sends by its permission`);
  if (request.queueId >= settings.writeQueues) throw noQueue(request, settings.writeQueues);
  return queues[request.queueId < 0 ? Math.floor(draw * settings.writeQueues) : request.queueId]!;
}
