import { z } from 'zod';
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

/** Why a pod cannot do its work. It becomes the reason and message of a condition. */
export const Problem = z.object({
  reason: z.string().regex(/^[A-Z][A-Za-z]{0,63}$/),
  message: z.string().max(MAX_PROBLEM_LENGTH),
});
export type Problem = z.infer<typeof Problem>;

/** Makes a problem, or an event, of text that may be a module's. It ends up in conditions and terminals. */
export function toProblem(reason: string, text: string): Problem {
  return { reason, message: text.slice(0, MAX_PROBLEM_LENGTH).replaceAll(/\s*\p{Cc}[\s\p{Cc}]*/gu, ' ') };
}

/** What one executor did in a report's window. */
export const ExecutorLoad = z.object({
  name: z.string(),
  handlers: amount,
  /** A setting gives its handlers, or their share. */
  isFixed: z.boolean(),
  /** `running` and `queued` are as the window ended. */
  running: amount,
  queued: amount,
  /** The most calls that were running or waiting at once. */
  peak: amount,
  /** Every call offered, those refused included. */
  arrived: amount,
  refused: amount,
  /** Of those refused, the ones that met the byte cap. */
  refusedForBytes: amount,
  expired: amount,
  completed: amount,
  /** Of those completed, the ones whose deadline had passed or whose caller had gone. */
  late: amount,
  /** Of the rest, the ones that ended in a 5xx. An overloaded dependency often fails fast. */
  failed: amount,
  /** Summed over calls, unfinished ones included: time holding a handler, and time waiting for one. */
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
  /** Refused, or expired while waiting. */
  unserved: amount,
  /** Calls that ran, counted when their callers were answered or left. A handler may stay taken for longer. */
  completed: amount,
  /** Of those, the ones whose callers left before a result was due. */
  cancelled: amount.default(0),
  ...Losses.shape,
  /** Summed over the completed calls. */
  waitMs: amount,
  runMs: amount,
  /** Of the completed calls' requests, and of the messages that a broker read for them. */
  bytes: amount.optional(),
  /** How long its code kept a worker's thread. The rest of `runMs` is waiting. */
  threadMs: amount,
});
export type MethodLoad = z.infer<typeof MethodLoad>;

export const NetworkLoad = z.object({
  connections: amount,
  /** The kernel's Recv-Q and Send-Q, summed over client connections. */
  receiveQueueBytes: amount,
  sendQueueBytes: amount,
  /** Responses that the kernel has had no room for. */
  unsentBytes: amount,
  /** Turns of the IO threads' event loops, and the events that the kernel gave them. */
  wakeUps: amount,
  events: amount,
  /** The client that has gone longest without taking any of its unsent bytes. */
  stalledReader: z.object({ address: z.string(), bytes: amount, forMs: amount }).optional(),
});
export type NetworkLoad = z.infer<typeof NetworkLoad>;

/** A master's view of one follower. */
export const ReplicaLoad = z.object({
  name: z.string(),
  /** Shipments that it acknowledged, and the time from sending to that, summed. */
  acks: amount,
  ackMs: amount,
  /** The age of the oldest that it has not. */
  waitingMs: amount,
  lagBytes: amount,
});
export type ReplicaLoad = z.infer<typeof ReplicaLoad>;

/** For each thread, the share of the window that its event loop was not idle. */
const Utilization = z.array(amount.max(1)).max(1024);

/** What the tuner goes by. */
export const Load = z.object({
  executors: z.array(ExecutorLoad).max(2048),
  /** Those in trouble, and then the busiest. */
  methods: z.array(MethodLoad).max(MAX_REPORTED_METHODS),
  /** Of the same methods. A broker has none. */
  states: z.array(MethodState).max(MAX_REPORTED_METHODS).default([]),
  /** The latest in the pod's life, the oldest first. */
  replacements: z.array(Replacement).max(KEPT_REPLACEMENTS).default([]),
  stages: z.record(z.enum(STAGES), z.object({ calls: amount, ms: amount })),
  /** From a broker that had sends: how many took how long, from their arrival to their acknowledgement. */
  sendTimes: z.array(amount).max(64).optional(),
  /** IO thread 0 comes first. Retired threads are left out. */
  ioThreads: Utilization,
  workers: Utilization,
  /** Cores that the process used, its worker processes included, and cores that it may use. */
  usedCores: amount,
  availableCores: amount,
  /** The part of `usedCores` that the shared workers used. */
  workerCores: amount,
  /** The share of its cgroup's periods in which the CPU quota stopped it. */
  throttled: amount,
  residentBytes: amount,
  /** The container's limit, if it has one. */
  memoryLimitBytes: amount.optional(),
  network: NetworkLoad,
  replicas: z.array(ReplicaLoad).max(64),
});
export type Load = z.infer<typeof Load>;

export const MAX_REPORTED_GROUPS = 256;
export const MAX_LISTED = 20_000;

const name = z.string().max(255);
const listOf = <S extends z.ZodType>(item: S): z.ZodArray<S> => z.array(item).max(MAX_LISTED);
/** A name that a shard has deleted, with the log offset at which it last did. */
export const Tombstone = Deletion.extend({ deletedAt: amount });
export type Tombstone = z.infer<typeof Tombstone>;
const Created = z.object({ name, createdAt: amount });

/** What resources declare, as the log has it. */
export const Declared = z.object({
  topics: listOf(z.object({ name, queues: z.int(), messages: amount })),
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

/** What a member mends on its volume by itself. */
export const REPAIR_KINDS = [
  'checkpoint',
  'index',
  'header',
  'record',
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

/** What only a broker has to say. */
export const BrokerReport = z.object({
  /** From a master. */
  declared: Declared.optional(),
  /** From a master, while any shard is draining. */
  readers: z.array(Reader.extend({ isDropped: z.boolean() })).optional(),
  /** From a master: groups whose members subscribe to different messages. */
  conflicts: z.array(Conflict).max(MAX_REPORTED_GROUPS).optional(),
  /** From the master of a draining shard. */
  left: z
    .object({ isClosed: z.boolean(), unread: amount, holders: z.string().max(MAX_PROBLEM_LENGTH).optional() })
    .optional(),
  /** How much of the log is acknowledged and applied. */
  logOffset: amount.optional(),
  /** From a master that is asked for them: what it has, and what it has deleted. Too long a list is left out. */
  contents: z
    .object({
      topics: listOf(Created).optional(),
      groups: listOf(Created).optional(),
      tombstones: listOf(Tombstone),
    })
    .optional(),
  /** From a master that has done as `rejoin` says. */
  hasRejoined: z.boolean().optional(),
  usedBytes: amount,
  capacityBytes: amount,
  /** From a master whose disk is filling: what keeps it from being freed. */
  holder: z.string().max(MAX_PROBLEM_LENGTH).optional(),
  pendingTimers: amount,
  /** From a master: how long ago the earliest undelivered timer was due. */
  timerOverdueMs: amount.default(0),
  /** Since the process started, by kind. */
  repairs: z.record(z.string().max(64), amount).default({}),
  openTransactions: amount,
  /** Messages that were deleted before a group had consumed them, for the groups that lost most. */
  expired: z.array(z.object({ group: z.string().max(255), messages: amount })).max(MAX_REPORTED_GROUPS),
  /** Connections that Permissive mode has let in without a signature, and where the latest came from. */
  unsignedConnections: amount,
  unsignedHosts: z.array(z.string().max(64)).max(16),
});
export type BrokerReport = z.infer<typeof BrokerReport>;

const ReportFields = z.object({
  windowMs: amount,
  /** How long `sizes` had been in force when the window began. */
  sinceResizeMs: amount,
  /** The name of `sinceResizeMs` in 0.1.0. Pods send both, because an operator of that release requires this one. */
  settledMs: amount.optional(),
  /** What /readyz says. */
  ready: z.boolean(),
  problem: Problem.optional(),
  /** The sizes in force. */
  sizes: Sizes,
  pin: Pin.optional(),
  /** Threads that run JavaScript: the supervisor, IO threads and workers. */
  threads: z.int().min(1),
  load: Load,
  broker: BrokerReport.optional(),
});

/** What a pod measured since its last report. A pod of 0.1.0 sends `settledMs` and no `sinceResizeMs`. */
export const Report = z.preprocess(
  (sent: { settledMs?: unknown } | null) => ({ sinceResizeMs: sent?.settledMs, ...sent }),
  ReportFields,
);
export type Report = z.infer<typeof Report>;
