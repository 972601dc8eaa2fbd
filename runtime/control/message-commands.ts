// These commands act on one shard's messages. They come on the control channel, or signed by a user of the broker.
import { z } from 'zod';
import { DeadLetter, DeadLetterReason } from './dead-letters.ts';

/** A command names at most this many messages. */
export const MAX_BATCH = 1024;

const name = z.string().max(255);
const offset = z.int().min(0);
/** This has an offset for each queue of a topic. */
const offsets = z.array(offset).max(1024);
const properties = z.record(z.string(), z.string());

/** A number is a time, and stands for the first message that was stored at or after it. */
export const Position = z.union([z.enum(['First', 'End']), z.number()]);
export type Position = z.infer<typeof Position>;

export const QueuePlace = z.object({ queueId: offset, queueOffset: offset });
export type QueuePlace = z.infer<typeof QueuePlace>;

/** A dead letter is picked if it passes every field that is given. A list is passed by any one of its items. */
export const DeadLetterPick = z.object({
  ids: z.array(z.string()).max(MAX_BATCH).optional(),
  keys: z.array(z.string()).max(MAX_BATCH).optional(),
  tags: z.array(z.string()).max(MAX_BATCH).optional(),
  reasons: z.array(DeadLetterReason).max(MAX_BATCH).optional(),
  errorPart: z.string().min(1).optional(),
  fromMs: z.number().optional(),
  toMs: z.number().optional(),
});
export type DeadLetterPick = z.infer<typeof DeadLetterPick>;

/** This is a message that was read from a topic, and is to be sent again. */
export const Copy = z.object({
  bodyBase64: z.string(),
  properties,
  /** This says how the body is compressed. */
  systemFlag: offset.optional(),
  /** The copies of one queue's messages go to one queue, and so keep their order. */
  fromQueueId: offset.optional(),
});
export type Copy = z.infer<typeof Copy>;

/** A plan is carried out as it is, so whatever has come since it was made is left alone. */
export const ResetTarget = z.object({
  topicId: z.int(),
  offsets,
  /** This says what the plan does in each queue. The group may move meanwhile, and the reset must not do the opposite. */
  effects: z
    .array(z.object({ skips: z.boolean(), repeats: z.boolean() }))
    .max(1024)
    .optional(),
});
export const PurgeTarget = z.object({
  topicId: z.int(),
  ends: offsets,
  /** The delayed messages that were stored before this log offset are never delivered. */
  timersBefore: offset,
});
export type PurgeTarget = z.infer<typeof PurgeTarget>;

export const MessageCommand = z.discriminatedUnion('name', [
  /** The answer is the names of the cluster's shards. */
  z.object({ name: z.literal('shards') }),
  z.object({
    name: z.literal('send'),
    topic: z.string(),
    queueId: z.int().min(-1),
    bodiesBase64: z.array(z.string()).min(1).max(MAX_BATCH),
    properties,
  }),
  /** Each copy loses its bookkeeping properties, and then gets the command's `properties`. */
  z.object({
    name: z.literal('copy'),
    topic: z.string(),
    queueId: z.int().min(-1),
    copies: z.array(Copy).min(1).max(MAX_BATCH),
    properties,
  }),
  /** The answer is the queue offset at that time for each queue, or null if the shard lacks the topic. */
  z.object({ name: z.literal('positions'), topic: z.string(), at: Position }),
  z.object({
    name: z.literal('read'),
    topic: z.string(),
    offsets,
    /** Each queue is read up to this offset, and a queue that has none is not read. */
    ends: offsets.optional(),
    tags: z.string(),
    waitMs: z.number(),
  }),
  z.object({
    name: z.literal('lookUp'),
    topic: name,
    key: z.string(),
    isUnique: z.boolean(),
    fromMs: z.number(),
    toMs: z.number(),
    before: offset.optional(),
  }),
  /** The answer has a list of outcomes for each of the first places, and for at least one. */
  z.object({ name: z.literal('outcomes'), topic: name, places: z.array(QueuePlace).max(MAX_BATCH) }),
  z.object({
    name: z.literal('redrive'),
    group: z.string(),
    before: z.int().optional(),
    topicId: z.int().optional(),
    maxCount: z.int(),
  }),
  z.object({
    name: z.literal('pickDeadLetters'),
    group: name,
    topicId: z.int(),
    from: offset,
    before: offset,
    pick: DeadLetterPick,
  }),
  /** Release 0.1 would take a `redrive` with more fields for one of all dead letters, so this has a name of its own. */
  z.object({ name: z.literal('redrivePicked'), group: name, topicId: z.int(), offsets }),
  /** The answer is the topics that the group reads, or null if the shard lacks the group. */
  z.object({ name: z.literal('topicsOfGroup'), group: name }),
  z.object({ name: z.literal('planReset'), group: name, topic: name, to: Position }),
  z.object({ name: z.literal('reset'), group: name, topic: name, ...ResetTarget.shape }),
  z.object({ name: z.literal('planPurge'), topic: name }),
  z.object({ name: z.literal('purge'), topic: name, ...PurgeTarget.shape }),
]);
export type MessageCommand = z.infer<typeof MessageCommand>;
export type CommandNamed<Name extends MessageCommand['name']> = Extract<MessageCommand, { name: Name }>;

export const SentMessage = z.object({ id: z.string(), queueId: z.int(), queueOffset: z.int().optional() });
export type SentMessage = z.infer<typeof SentMessage>;

export const ReadMessage = QueuePlace.extend({
  storedAtMs: z.number(),
  reconsumeTimes: z.int(),
  systemFlag: z.int(),
  properties,
  bodyBase64: z.string(),
});
export type ReadMessage = z.infer<typeof ReadMessage>;

/** The `read` command answers with some messages, and with the next offset of each queue. */
export const ReadMessages = z.object({ messages: z.array(ReadMessage), offsets: z.array(z.int()) });
export type ReadMessages = z.infer<typeof ReadMessages>;

/** The `lookUp` command answers with the newest messages first. If it has `before`, a command with that finds more. */
export const LookedUp = z.object({ messages: z.array(ReadMessage), before: z.int().optional() });
export type LookedUp = z.infer<typeof LookedUp>;

/** This says what one group has done with a message. */
export const Outcome = z.object({
  group: z.string(),
  state: z.enum([
    'Unread',
    'Leased',
    'Consumed',
    'FilteredOut',
    'Retrying',
    'DeadLetter',
    'Redriven',
    'Unknown',
  ]),
  tries: z.int().optional(),
  nextTryAt: z.string().optional(),
  deadLetter: DeadLetter.optional(),
});
export type Outcome = z.infer<typeof Outcome>;

/**
 * `before` is where the dead letters ended when the redrive began, so that messages that fail again are left alone.
 * `topicId` names the topic that it is an offset in. The redrive's next step repeats both.
 */
export const Redriven = z.object({
  count: z.int(),
  left: z.int(),
  before: z.int(),
  topicId: z.int().optional(),
});
export type Redriven = z.infer<typeof Redriven>;

export const PickedDeadLetter = z.object({
  queueOffset: z.int(),
  id: z.string().optional(),
  topic: z.string().optional(),
  tag: z.string().optional(),
  keys: z.string().optional(),
  deadLetter: DeadLetter,
});
export type PickedDeadLetter = z.infer<typeof PickedDeadLetter>;

/** The `pickDeadLetters` command has looked at the dead letters before `next`. */
export const Picked = z.object({ picked: z.array(PickedDeadLetter), next: z.int() });
export type Picked = z.infer<typeof Picked>;

/** A group that broadcasts keeps its offsets in its consumers, so its plan has no counts. */
export const ResetPlan = ResetTarget.extend({ skipped: z.int().optional(), readAgain: z.int().optional() });
export type ResetPlan = z.infer<typeof ResetPlan>;

export const PurgePlan = PurgeTarget.extend({ messages: z.int(), delayed: z.int() });
export type PurgePlan = z.infer<typeof PurgePlan>;

/** The `purge` command has deleted this many messages, and has ended this many delayed ones. */
export const Purged = PurgePlan.pick({ messages: true, delayed: true });
export type Purged = z.infer<typeof Purged>;
