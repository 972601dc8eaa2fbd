import type { Redriven } from '../../control/messages.ts';
import type { Retry } from '../model/client-calls.ts';
import { Refusal } from '../model/failure.ts';
import type { Params } from '../model/messages.ts';
import { REDRIVE_GROUP, checkGroupName, deadLetterTopic, groupOfTopic, retryTopic } from '../model/names.ts';
import { copyMessage, isInQueue } from '../model/message-record.ts';
import type { Message } from '../model/message-record.ts';
import { Property, findProperty, withProperties } from '../model/properties.ts';
import { DEFAULT_GROUP_SETTINGS, subscriptionOf } from '../model/shard-state.ts';
import type { ShardState } from '../model/shard-state.ts';
import { RecordType, recordType } from '../model/record.ts';
import { LAST_DELAY_LEVEL, delayOfLevel, retryLevel } from '../model/delay-levels.ts';
import type { Groups } from './groups.ts';
import type { MasterParts, Origin } from './master-parts.ts';
import type { Timers } from './timers.ts';
import { ensureCopyTopic, ensureTopic } from '../features/topics.ts';

const REDRIVE_RANGE = { maxCount: 1024, maxBytes: 1024 * 1024 };

type RetryParts = MasterParts & { readonly timers: Timers; readonly groups: Groups };

/** Takes back a message that a consumer failed on, for its group alone. */
export async function retry(parts: RetryParts, request: Retry, origin: Origin): Promise<void> {
  await parts.journal.move(() => copyForRetry(parts, request, origin));
  await parts.journal.acknowledged();
}

async function copyForRetry(parts: RetryParts, request: Retry, { access }: Origin): Promise<void> {
  const { journal, store, timers, groups, clock } = parts;
  const { group, logOffset, delayLevel } = request;
  checkGroupName(group);
  const record = await store.reader.messageAt(logOffset);
  const original = record && isInQueue(recordType(record.bytes, 0)) ? copyMessage(record.bytes) : undefined;
  const topic = original && journal.state.topicsById.get(original.topicId)?.name;
  if (!original || !topic) throw new Refusal('NotFound', `there is no message at log offset ${logOffset}`);
  access.check(journal.state, 'subscribe', topic);
  access.checkGroup(journal.state, 'subscribe', group);
  journal.checkRoom('move', record!.bytes.length);
  groups.ensureSubscription(group, topic);
  const { properties, reconsumeTimes } = original;
  const source = sourceOf(journal.state, topic, properties);
  const message = {
    ...original,
    reconsumeTimes: reconsumeTimes + 1,
    properties: withProperties(properties, {
      [Property.retryTopic]: findProperty(properties, Property.retryTopic) ?? topic,
      [Property.originId]: findProperty(properties, Property.originId) ?? request.originId,
    }),
  };
  if (delayLevel < 0 || reconsumeTimes >= maxRetriesOf(journal.state, group, request.maxRetries)) {
    deadLetter(parts, group, message, source);
  } else {
    const level = Math.min(delayLevel || retryLevel(reconsumeTimes), LAST_DELAY_LEVEL);
    const delayed = withProperties(message.properties, {
      [Property.delayLevel]: String(level),
      [Property.deliverAtMs]: undefined,
      [Property.delayMs]: undefined,
      [Property.delaySeconds]: undefined,
    });
    const queue = ensureCopyTopic(journal, retryTopic(group), source).queues[0]!;
    timers.add({ ...message, properties: delayed }, queue, clock.wallMs() + delayOfLevel(level));
  }
}

/**
 * Of a message that a client sent to a retry topic itself. An orderly consumer does that only when it gives up. If
 * the group grants more retries the send is refused, and the consumer then tries the message again in its place.
 */
export function isSpent(
  state: ShardState,
  group: string,
  message: Message,
  maxRetries: number | undefined,
): boolean {
  const subscriptions = [...(state.groups.get(group)?.subscriptions.values() ?? [])];
  const isOrdered = subscriptions.some(({ locks }) => Object.keys(locks).length > 0);
  const limit = maxRetriesOf(state, group, maxRetries);
  if (message.reconsumeTimes > limit) return true;
  // Clients try no other shard after this cause.
  if (isOrdered && maxRetries !== undefined && limit > maxRetries && maxRetries >= 0)
    throw new Refusal('Invalid', `the ConsumerGroup's maxRetries is ${limit}, so try this message again`);
  return isOrdered;
}

/** The topic that a message was first sent to, if the shard has it. */
export function sourceOf(state: ShardState, topic: string, properties: string): string | undefined {
  if (groupOfTopic(topic) === undefined) return topic;
  const first = findProperty(properties, Property.retryTopic) ?? '';
  const isKnown = state.topics.has(first) || state.topics.get(topic)?.sources?.includes(first);
  return isKnown && groupOfTopic(first) === undefined ? first : undefined;
}

/** Returns its log offset. */
export function deadLetter(
  { journal, rates, clock }: MasterParts,
  group: string,
  message: Message,
  source: string | undefined,
): number {
  const { name, queues } = ensureCopyTopic(journal, deadLetterTopic(group), source);
  // These tell of its last delay, which is over.
  const properties = withProperties(message.properties, {
    [Property.delayLevel]: undefined,
    [Property.realTopic]: undefined,
    [Property.realQueueId]: undefined,
  });
  rates.sent(name, 1);
  return journal.append(RecordType.message, { ...message, properties }, queues[0]!, clock.wallMs()).offset;
}

/** Dead letters go to the group's retry topic with a new count of tries, so no other group sees them again. */
export async function redrive(
  { journal, store, clock }: MasterParts,
  request: Params<'redrive'>,
): Promise<Redriven | null> {
  const topic = deadLetterTopic(request.group);
  const queue = store.state.topics.get(topic)?.queues[0];
  if (!queue) return store.state.groups.has(request.group) ? { count: 0, left: 0, before: 0 } : null;
  const position = (): number =>
    Math.max(queue.first, subscriptionOf(journal.state, REDRIVE_GROUP, topic)?.offsets[0] ?? 0);
  const [from, before] = [position(), request.before ?? queue.length];
  const maxCount = Math.min(REDRIVE_RANGE.maxCount, request.maxCount, before - from);
  const records =
    maxCount > 0 ? await store.reader.readQueue(queue, { ...REDRIVE_RANGE, from, maxCount }) : [];
  // Another redrive may have taken them meanwhile.
  const taken = position() === from ? records : [];
  if (taken.length > 0) {
    journal.checkRoom(
      'move',
      taken.reduce((sum, { bytes }) => sum + bytes.length, 0),
    );
    for (const source of store.state.topics.get(topic)?.sources ?? [])
      ensureCopyTopic(journal, retryTopic(request.group), source);
    const retries = ensureTopic(journal, retryTopic(request.group)).queues[0]!;
    for (const { bytes } of taken)
      journal.append(
        RecordType.message,
        { ...copyMessage(bytes), reconsumeTimes: 0 },
        retries,
        clock.wallMs(),
      );
    journal.record({
      kind: 'subscription',
      group: REDRIVE_GROUP,
      topic,
      offsets: { 0: from + taken.length },
    });
    await journal.acknowledged();
  }
  return { count: taken.length, left: Math.max(0, before - position()), before };
}

function maxRetriesOf(state: ShardState, group: string, asked: number | undefined): number {
  const { maxRetries, overridesClients } = state.groups.get(group)?.settings ?? DEFAULT_GROUP_SETTINGS;
  return overridesClients || asked === undefined || asked < 0 ? maxRetries : asked;
}
