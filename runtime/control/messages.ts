import { z } from 'zod';
import { CensusCommand } from './census.ts';
import { HistoryCommand } from './history.ts';
import { MessageCommand } from './message-commands.ts';
import { ProfileCommand } from './profile.ts';
import { Problem, Report, STAGES } from './report.ts';
import { Pin, Settings, Sizes } from './settings.ts';
import { ReplicaStatus, ShardRecord } from './shard.ts';
import { ClockReading } from './wall-clock.ts';

/** This WebSocket subprotocol carries the control protocol's version in the handshake. */
export const CONTROL_PROTOCOL = 'control.v1.sluice.dev';
/**
 * An operator that records warnings as events dials this path, and is sent the warnings that no operator has recorded.
 */
export const RECORDER_PATH = '/recorder';
export const MAX_CONTROL_MESSAGE_BYTES = 8 * 1024 * 1024;

/** A command is a request from the CLI or the operator to one member. */
export const Command = z.discriminatedUnion('name', [
  z.object({ name: z.literal('restart') }),
  z.object({ name: z.literal('pin'), sizes: Pin.shape.sizes }),
  z.object({ name: z.literal('reload') }),
  z.object({ name: z.literal('workers') }),
  z.object({ name: z.literal('inspect') }),
  z.object({ name: z.literal('backlogs') }),
  ...HistoryCommand.options,
  ...CensusCommand.options,
  ...ProfileCommand.options,
  /** The answer is a ReplicaStatus. */
  z.object({ name: z.literal('position') }),
  z.object({ name: z.literal('stepDown'), to: z.string().max(253).optional(), isLeaving: z.boolean() }),
  z.object({ name: z.literal('promote') }),
  /** The operator's clock, which a broker takes as a witness to its shard's time. */
  z.object({ name: z.literal('clock'), reading: ClockReading }),
  z.object({ name: z.literal('crash') }),
  z.object({
    name: z.literal('scratchTopic'),
    topic: z.string().startsWith('sluice-drill-'),
    exists: z.boolean(),
  }),
  z.object({
    name: z.literal('call'),
    method: z.string(),
    paramsJson: z.string(),
    timeoutMs: z.number().positive(),
  }),
  ...MessageCommand.options,
]);
export type Command = z.infer<typeof Command>;

/** The answer to the `workers` command is a list of these rows. */
export const WorkerRow = z.object({
  name: z.string(),
  /** A worker serves `shared`, `priority`, `quarantine`, or the method that it is kept for. */
  serves: z.string(),
  state: z.enum(['loading', 'online', 'retiring']),
  pid: z.int().optional(),
  calls: z.int(),
  memoryBytes: z.number(),
  uptimeMs: z.number(),
});
export type WorkerRow = z.infer<typeof WorkerRow>;

export const SlowCall = z.object({
  method: z.string(),
  /** This is when the call ended, on the clock of `Date.now()`. */
  atMs: z.number(),
  stagesMs: z.partialRecord(z.enum(STAGES), z.number()),
});
export type SlowCall = z.infer<typeof SlowCall>;

export const MAX_HAPPENINGS = 5;

/** These go with a report, for the cluster's history. They are the latest since the report before. */
export const Happenings = z.object({
  slowCalls: z.array(SlowCall).max(MAX_HAPPENINGS),
  /** These events are no faults, so they are not warnings. */
  events: z.array(Problem).max(MAX_HAPPENINGS),
});
export type Happenings = z.infer<typeof Happenings>;

/** The `inspect` command answers with the last few reports and the latest slow calls, each with the oldest first. */
export const Inspection = z.object({
  reports: z.array(Report),
  slowCalls: z.array(SlowCall),
  /** This much time has passed since the member's latest report. */
  silentMs: z.number().default(0),
});
export type Inspection = z.infer<typeof Inspection>;

/** The `backlogs` command answers with one of these for each queue in which a group has messages left. */
export const Backlog = z.object({
  group: z.string(),
  topic: z.string(),
  queueId: z.int(),
  messages: z.int(),
  oldestAgeMs: z.number(),
  /** This much time has passed since the group's offset last moved, or since this master began. */
  stillForMs: z.number(),
  /** This member of the group pulled the queue last. */
  owner: z.string().optional(),
});
export type Backlog = z.infer<typeof Backlog>;

/**
 * The operator sends directives to a pod. Each but a command states what should be, so sending it again is harmless.
 */
export const Directive = z.discriminatedUnion('type', [
  z.object({ type: z.literal('configure'), settings: Settings }),
  z.object({
    type: z.literal('resize'),
    sizes: Sizes,
    pin: Pin.optional(),
    replicasNeeded: z.int().min(0).optional(),
  }),
  z.object({ type: z.literal('record'), record: ShardRecord }),
  z.object({ type: z.literal('command'), id: z.int(), command: Command }),
]);
export type Directive = z.infer<typeof Directive>;

/**
 * A pod sends notices to the operator. A new connection gets `hello`, and then the latest report and replica status.
 */
export const Notice = z.discriminatedUnion('type', [
  z.object({
    type: z.literal('hello'),
    memberName: z.string().max(253),
    pid: z.int(),
    startedAt: z.iso.datetime(),
    /** Release 0.1 lacks the command `clock`, and hangs up on whoever sends it. */
    takesClock: z.boolean().optional(),
    /** It lacks the commands of the history too. */
    keepsHistory: z.boolean().optional(),
  }),
  z.object({ type: z.literal('report'), report: Report, happenings: Happenings.optional() }),
  z.object({ type: z.literal('replica'), status: ReplicaStatus }),
  z.object({ type: z.literal('warning'), warning: Problem }),
  z.object({
    type: z.literal('answer'),
    id: z.int(),
    result: z.unknown().optional(),
    failure: z.string().optional(),
  }),
]);
export type Notice = z.infer<typeof Notice>;
