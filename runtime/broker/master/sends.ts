import type { Send, Stored } from '../model/client-calls.ts';
import { Refusal, unsupported } from '../model/failure.ts';
import { deadLetterTopic, TRACE_TOPIC, groupOfTopic, retryTopic } from '../model/names.ts';
import type { Message } from '../model/message-record.ts';
import { MAX_PROPERTIES_BYTES, isOverLimit } from '../model/properties.ts';
import type { AppendedQueue, Topic } from '../model/shard-state.ts';
import { RecordType } from '../model/record.ts';
import { readRequestedDeferral } from '../features/deferral.ts';
import type { MasterParts, Origin } from './master-parts.ts';
import { deadLetter, sourceOf } from '../features/dead-letters.ts';
import { isSpent } from '../features/retries.ts';
import type { SendRoom } from './send-room.ts';
import type { Timers } from './timers.ts';
import { withQueues } from '../model/topic-settings.ts';
import { ensureCopyTopic, ensureTopic, noQueue, noTopic, setTopic } from '../features/topics.ts';
import type { Transactions } from './transactions.ts';
import { MAX_BODY_BYTES } from '../model/message-record.ts';
import { drainingOf } from '../features/unread.ts';

/** About what the log adds to a message. In a batch of small messages it is most of what is stored. */
const RECORD_OVERHEAD_BYTES = 80;

export interface SendParts extends MasterParts {
  readonly sendRoom: SendRoom;
  readonly timers: Timers;
  readonly transactions: Transactions;
  /** What keeps the oldest messages from being deleted. */
  readonly holder: () => string | undefined;
}

/** Appends messages. The caller waits for the replicas, if the status says that they have it. */
export function send(parts: SendParts, request: Send, origin: Origin): Stored {
  const { journal, rates, stages } = parts;
  const { writable } = parts.replica;
  const startedMs = performance.now();
  origin.access.check(journal.state, 'publish', request.topic);
  // Its consumers' retries go on.
  if (drainingOf(parts.settings(), parts.shardName) === 'Closed' && !groupOfTopic(request.topic))
    throw new Refusal('Unavailable', `${parts.shardName} is being removed, and takes no more sends`);
  checkShard(parts, writable, measure(request.messages));
  const nowMs = Date.now();
  const deferrals = request.messages.map(({ properties }) => readRequestedDeferral(properties, nowMs));
  if (deferrals.length > 1 && deferrals.some(Boolean)) throw unsupported('delays or transactions in a batch');
  const queue = chooseQueue(topicFor(parts, request), request);
  const { queueId, length: queueOffset } = queue;
  const logOffsets = request.messages.map((message, at) => {
    const deferral = deferrals[at];
    const group = request.topic.startsWith('%') ? groupOfTopic(request.topic) : undefined;
    if (group && request.topic === retryTopic(group)) {
      const source = sourceOf(journal.state, request.topic, message.properties);
      if (source) origin.access.check(journal.state, 'subscribe', source);
      if (isSpent(journal.state, group, message, request.maxRetries)) {
        rates.sent(deadLetterTopic(group), 1);
        return deadLetter(journal, group, { message, source }, nowMs);
      }
      ensureCopyTopic(journal, request.topic, source);
    }
    if (!deferral) return journal.append(RecordType.message, message, queue, nowMs).offset;
    return deferral.kind === 'Timer'
      ? parts.timers.add(message, queue, deferral.dueMs)
      : parts.transactions.begin(message, queue, deferral.dueMs, origin);
  });
  rates.sent(request.topic, logOffsets.length);
  stages.append.record(performance.now() - startedMs);
  return { status: writable ? 'Acknowledged' : 'NoReplica', queueId, queueOffset, logOffsets };
}

/** Returns their size, if they can ever be stored. */
function measure(messages: readonly Message[]): number {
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

function checkShard(
  { store, settings, sendRoom, memory, holder, replica }: SendParts,
  writable: boolean,
  bytes: number,
): void {
  const { replication } = settings();
  const { end, durableEnd } = store.log;
  if (!writable && replication.onTimeout === 'Error') {
    const cause = `fewer than ${replication.minInSync} replicas are in sync (spec.replication.minInSync)`;
    throw new Refusal(
      'Unavailable',
      `SLAVE_NOT_AVAILABLE: ${cause}; the message was not stored`,
      replica.isAlone,
    );
  }
  if (end - durableEnd > memory.unwritten)
    throw new Refusal('Unavailable', "[OVERLOAD] the master's disk is not keeping up");
  const full = sendRoom.check(bytes);
  if (full)
    throw new Refusal('Unavailable', [`the disk is full: ${full}`, holder()].filter(Boolean).join('; '));
}

function topicFor(
  { journal, settings }: SendParts,
  { topic, queueId, createQueues }: Send,
): Topic<'Appended'> {
  const known = journal.state.topics.get(topic);
  if (known) return known;
  if (topic === TRACE_TOPIC || journal.state.groups.has(groupOfTopic(topic) ?? ''))
    return ensureTopic(journal, topic);
  if (
    !settings().autoCreateTopics ||
    groupOfTopic(topic) !== undefined ||
    createQueues <= Math.max(0, queueId)
  )
    throw noTopic(topic);
  return setTopic(journal, topic, withQueues(createQueues));
}

/** A negative queue id leaves the choice to the broker. */
function chooseQueue({ name, settings, queues }: Topic<'Appended'>, request: Send): AppendedQueue {
  if (!settings.isWritable)
    throw new Refusal('Forbidden', `the topic ${name} is closed to sends by its permission`);
  if (request.queueId >= settings.writeQueues) throw noQueue(request, settings.writeQueues);
  return queues[request.queueId < 0 ? Math.floor(Math.random() * settings.writeQueues) : request.queueId]!;
}
