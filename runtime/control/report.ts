import { z } from 'zod';
import { Consumer, MAX_ASKED_CONSUMERS } from './census.ts';
import { Losses, MethodState } from './method-state.ts';
import { KEPT_REPLACEMENTS, Replacement } from './replacement.ts';
import { Access, Deletion, Pin, Reader, Sizes } from './settings.ts';

const amount = z.number().min(0);

export const REPORT_INTERVAL_MS = 1000;
export const MAX_PROBLEM_LENGTH = 2000;
export const MAX_REPORTED_METHODS = 32;

export const STAGES = ['read', 'queue', 'handler', 'append', 'flush', 'replica', 'write'] as const;
export type Stage = (typeof STAGES)[number];

/** The upper bounds of `Load.sendTimes`, from 0.25 ms to 4 s. One more bucket takes everything slower. */
export const SEND_BOUNDS_MS = Array.from({ length: 29 }, (_, index) => 0.25 * Math.SQRT2 ** index);

/** A problem says why a pod cannot do its work. It becomes the reason and message of a condition. */
export const Problem = z.object({
  reason: z.string().regex(/^[A-Z][A-Za-z]{0,63}$/),
  message: z.string().max(MAX_PROBLEM_LENGTH),
});
export type Problem = z.infer<typeof Problem>;

/**
 * Makes a problem or an event from text that may be a module's. Control characters are removed, since it ends up in
 * terminals.
 */
export function toProblem(reason: string, text: string): Problem {
  return { reason, message: text.slice(0, MAX_PROBLEM_LENGTH).replaceAll(/\s*\p{Cc}[\s\p{Cc}]*/gu, ' ') };
}

/** This is what one executor did in a report's window. */
export const ExecutorLoad = z.object({
  name: z.string(),
  handlers: amount,
  /** This is true if a setting gives the executor's handlers, or their share. */
  isFixed: z.boolean(),
  /** `running` and `queued` are counted at the end of the window. */
  running: amount,
  queued: amount,
  /** This is the most calls that were running or waiting at once. */
  peak: amount,
  /** This counts every call that was offered, including the refused ones. */
  arrived: amount,
  refused: amount,
  /** This counts the calls that were refused because of the byte cap. */
  refusedForBytes: amount,
  expired: amount,
  completed: amount,
  /** This counts the completed calls whose deadline had passed or whose caller had gone. */
  late: amount,
  /** This counts the other completed calls that ended in a 5xx. An overloaded dependency often fails fast. */
  failed: amount,
  /**
   * `busyMs` sums the time that calls had a handler, and `waitMs` the time that they waited for one. Unfinished calls
   * count too.
   */
  busyMs: amount,
  waitMs: amount,
  /** Time waiting with a handler free, because no worker could start the call, or because scans are paced. */
  gatedMs: amount,
});
export type ExecutorLoad = z.infer<typeof ExecutorLoad>;

/** What the calls of one method did. A broker's methods are `send`, `read`, `scan` and `control`. */
export const MethodLoad = z.object({
  name: z.string(),
  access: Access,
  executor: z.string(),
  arrived: amount,
  /** This counts the calls that were refused, or that expired while waiting. */
  unserved: amount,
  /** This counts the calls that ran, when their callers are answered or leave. A handler may stay taken for longer. */
  completed: amount,
  /** This counts the completed calls whose callers left before a result was due. */
  cancelled: amount.default(0),
  ...Losses.shape,
  /** `waitMs` and `runMs` are summed over the completed calls. */
  waitMs: amount,
  runMs: amount,
  /** Of the completed calls' requests, and of the messages that a broker read for them. */
  bytes: amount.optional(),
  /** The method's code occupied a worker's thread for this long. It spent the rest of `runMs` waiting. */
  threadMs: amount,
});
export type MethodLoad = z.infer<typeof MethodLoad>;

export const NetworkLoad = z.object({
  connections: amount,
  /** A connection with little traffic counts as a fraction of a busy one. Pods of release 0.1 do not report this. */
  busyConnections: amount.optional(),
  /** These are the kernel's Recv-Q and Send-Q, summed over client connections. */
  receiveQueueBytes: amount,
  sendQueueBytes: amount,
  /** This counts the bytes of responses that the kernel has had no room for. */
  unsentBytes: amount,
  /** `wakeUps` counts the turns of the IO threads' event loops, and `events` the events that the kernel gave them. */
  wakeUps: amount,
  events: amount,
  /** This client has gone longest without taking any of its unsent bytes. */
  stalledReader: z.object({ address: z.string(), bytes: amount, forMs: amount }).optional(),
});
export type NetworkLoad = z.infer<typeof NetworkLoad>;

/** This is a master's view of one follower. */
export const ReplicaLoad = z.object({
  name: z.string(),
  /** `acks` counts the shipments that the follower acknowledged, and `ackMs` sums the time that each took. */
  acks: amount,
  ackMs: amount,
  /** This is the age of the oldest shipment that the follower has not acknowledged. */
  waitingMs: amount,
  lagBytes: amount,
});
export type ReplicaLoad = z.infer<typeof ReplicaLoad>;

/** This is what one subscribed method did with its messages. */
export const SubscriptionLoad = Consumer.extend({
  method: z.string(),
  handled: amount,
  /** This counts the tries that failed or were interrupted. */
  failed: amount,
  /** For this long the pod had all the messages that it could take. Otherwise it waited for the broker to have some. */
  fedMs: amount,
});
export type SubscriptionLoad = z.infer<typeof SubscriptionLoad>;

/** For each thread, this is the share of the window in which its event loop was not idle. */
const Utilization = z.array(amount.max(1)).max(1024);

/** The tuner decides from these measurements. */
export const Load = z.object({
  executors: z.array(ExecutorLoad).max(2048),
  /** The methods in trouble come first, and then the busiest. */
  methods: z.array(MethodLoad).max(MAX_REPORTED_METHODS),
  /** These are the states of the same methods. A broker has none. */
  states: z.array(MethodState).max(MAX_REPORTED_METHODS).default([]),
  /** These are the latest workers that the pod lost, the oldest first. */
  replacements: z.array(Replacement).max(KEPT_REPLACEMENTS).default([]),
  stages: z.record(z.enum(STAGES), z.object({ calls: amount, ms: amount })),
  /** From a broker that had sends: how many took how long, from their arrival to their acknowledgement. */
  sendTimes: z.array(amount).max(64).optional(),
  /** IO thread 0 comes first. Retired threads are left out. */
  ioThreads: Utilization,
  workers: Utilization,
  /** `usedCores` is what the pod used, including its worker processes, and `availableCores` is what it may use. */
  usedCores: amount,
  availableCores: amount,
  /** The shared workers used this part of `usedCores`. */
  workerCores: amount,
  /** The CPU quota stopped the pod in this share of its cgroup's periods. */
  throttled: amount,
  residentBytes: amount,
  /** This is the container's memory limit, if it has one. */
  memoryLimitBytes: amount.optional(),
  network: NetworkLoad,
  replicas: z.array(ReplicaLoad).max(64),
  subscriptions: z.array(SubscriptionLoad).max(MAX_ASKED_CONSUMERS).optional(),
});
export type Load = z.infer<typeof Load>;

export const MAX_REPORTED_GROUPS = 256;
/** No group can have this name. */
export const NO_GROUP = '(none)';
export const MAX_LISTED = 20_000;

const name = z.string().max(255);
const listOf = <S extends z.ZodType>(item: S): z.ZodArray<S> => z.array(item).max(MAX_LISTED);
/** A tombstone names something that a shard has deleted, with the log offset of the latest deletion. */
export const Tombstone = Deletion.extend({ deletedAt: amount });
export type Tombstone = z.infer<typeof Tombstone>;
const Created = z.object({ name, createdAt: amount });

/** This says what refuses a topic's sends: its own `maxSize`, the volume, or nothing. */
export const TopicRoom = z.object({
  limit: z.enum(['MaxSize', 'Volume', 'None']),
  /** With `MaxSize`, this is what a producer is told. */
  cause: z.string().max(MAX_PROBLEM_LENGTH).optional(),
});
export type TopicRoom = z.infer<typeof TopicRoom>;

/** These are the declared topics and groups, as the shard's log has them. */
export const Declared = z.object({
  topics: listOf(
    z.object({
      name,
      queues: z.int(),
      messages: amount,
      bytes: amount.optional(),
      expiredUnread: amount.optional(),
      /** A master of release 0.1.0 leaves this out, since it refuses all topics or none. */
      room: TopicRoom.optional(),
    }),
  ),
  groups: listOf(
    z.object({
      name,
      maxRetries: z.int(),
      isOrdered: z.boolean(),
      lag: amount,
      consumers: amount,
      deadLetters: amount,
    }),
  ),
  deleted: listOf(Deletion),
  refused: listOf(Deletion.extend({ cause: z.string().max(MAX_PROBLEM_LENGTH) })),
});
export type Declared = z.infer<typeof Declared>;

/** A member makes these kinds of repair to its volume by itself. */
export const REPAIR_KINDS = [
  'checkpoint',
  'index',
  'header',
  'record',
  'range',
  'loss',
  'tornTail',
  'damagedTail',
  'identity',
  'truncation',
  'wipe',
] as const;
export type RepairKind = (typeof REPAIR_KINDS)[number];

export const Conflict = z.object({
  group: name.describe('The consumer group.'),
  message: z.string().max(MAX_PROBLEM_LENGTH).describe('Two of its members, and what each subscribes to.'),
});
export type Conflict = z.infer<typeof Conflict>;

/** Only a broker's report has these fields. */
export const BrokerReport = z.object({
  /** Only a master reports what is declared. */
  declared: Declared.optional(),
  /** A master reports which groups read which topics, while any shard is draining. */
  readers: z.array(Reader.extend({ isDropped: z.boolean() })).optional(),
  /** A master reports the groups whose members subscribe to different messages. */
  conflicts: z.array(Conflict).max(MAX_REPORTED_GROUPS).optional(),
  /** The master of a draining shard reports what is left to consume. */
  left: z
    .object({ isClosed: z.boolean(), unread: amount, holders: z.string().max(MAX_PROBLEM_LENGTH).optional() })
    .optional(),
  /** The log is acknowledged and applied up to this offset. */
  logOffset: amount.optional(),
  /** A master that is asked to lists what it has and what it has deleted. A list that is too long is left out. */
  contents: z
    .object({
      topics: listOf(Created).optional(),
      groups: listOf(Created).optional(),
      tombstones: listOf(Tombstone),
    })
    .optional(),
  /** A master sets this once it has made the deletions that `rejoin` asks for. */
  hasRejoined: z.boolean().optional(),
  usedBytes: amount,
  capacityBytes: amount,
  /** A master whose disk is filling says here what keeps space from being freed. */
  holder: z.string().max(MAX_PROBLEM_LENGTH).optional(),
  /** A master reports how many groups that read a backlog must read each message that is sent, on average. */
  scanFanOut: amount.optional(),
  pendingTimers: amount,
  /** A master reports how long ago its earliest undelivered timer was due. */
  timerOverdueMs: amount.default(0),
  /** This counts the repairs of each kind since the process started. */
  repairs: z.record(z.string().max(64), amount).default({}),
  openTransactions: amount,
  /** This counts the messages that were deleted before a group had consumed them, for the groups that lost most. Topics with no group count as the group `(none)`. */
  expired: z.array(z.object({ group: z.string().max(255), messages: amount })).max(MAX_REPORTED_GROUPS),
  /**
   * These count the connections that Permissive mode has let in without a signature, and say where the latest came
   * from.
   */
  unsignedConnections: amount,
  unsignedHosts: z.array(z.string().max(64)).max(16),
});
export type BrokerReport = z.infer<typeof BrokerReport>;

const ReportFields = z.object({
  windowMs: amount,
  /** `sizes` had been in force for this long when the window began. */
  sinceResizeMs: amount,
  /**
   * This is the name of `sinceResizeMs` in 0.1.0. Pods send both, because an operator of that release requires this
   * one.
   */
  settledMs: amount.optional(),
  /** This is true for a pod of 0.1.0. */
  isOldRelease: z.boolean().optional(),
  /** This is what /readyz answers. */
  ready: z.boolean(),
  problem: Problem.optional(),
  /** These sizes were in force during the window. */
  sizes: Sizes,
  pin: Pin.optional(),
  /** This counts the threads that run JavaScript: the supervisor, the IO threads and the workers. */
  threads: z.int().min(1),
  load: Load,
  broker: BrokerReport.optional(),
});

/** A report is what a pod measured since its last one. A pod of 0.1.0 sends `settledMs` and no `sinceResizeMs`. */
export const Report = z.preprocess(
  (sent: { settledMs?: unknown; sinceResizeMs?: unknown } | null) =>
    sent?.sinceResizeMs === undefined
      ? { ...sent, sinceResizeMs: sent?.settledMs, isOldRelease: true }
      : sent,
  ReportFields,
);
export type Report = z.infer<typeof Report>;
