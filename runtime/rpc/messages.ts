import type { NamedExecutors } from '../control/executors.ts';
import type { MethodSettings } from '../control/settings.ts';
import type { Message } from '../service/index.ts';
import type { Outcome } from './failures.ts';

// What every call sends between threads is tuples and columns, which clone several times faster than objects.

/** Who is calling, and how. Calls share one where they can, since a batch clones it only once. */
export interface Origin {
  readonly address: string;
  /** The name of its token. */
  readonly name: string | undefined;
  readonly metadataJson: string;
  /** What a caller named itself, to have turns of its own in a Fair queue. */
  readonly flow: string | undefined;
  /** Set for gRPC, whose bodies and results are messages, as latin1 text. */
  readonly grpcPath: string | undefined;
  /** Whether replies carry the stage times. */
  readonly wantsTimes: boolean;
  /** Set for a message, whose body is latin1 text. */
  readonly message?: Omit<Message, 'body'>;
  /** Set for gRPC reflection: the paths of the rpcs that it must not show. */
  readonly hiddenPaths?: readonly string[];
}

/**
 * A `route` is a call that came by its method's HTTP route. A notification runs even if its connection closes, since
 * nobody was going to wait for it.
 */
export type CallRequest = readonly [
  type: 'call' | 'route' | 'notification',
  connectionId: number,
  callId: number,
  method: string,
  body: string,
  bytes: number,
  origin: Origin,
  /** The caller's, or 0 for none. */
  timeoutMs: number,
];

/** To a running call. */
export type Inbound =
  | { readonly type: 'abort'; readonly cause: AbortCause }
  /** The answer to `demand`: whole messages, joined. */
  | { readonly type: 'items'; readonly items: string; readonly isLast: boolean }
  /** Items that it sent have been written, and this is the sum of their costs. */
  | { readonly type: 'written'; readonly cost: number }
  | {
      readonly type: 'published';
      readonly id: number;
      readonly messageId?: string;
      readonly failure?: string;
    };

export interface Publication {
  readonly type: 'publish';
  readonly id: number;
  readonly topic: string;
  /** As latin1 text. */
  readonly body: string;
  /** As JSON. */
  readonly options: string;
}

/** From a running call. */
export type Outbound = Publication | ToCaller;

/** One message of a streamed response, or several joined. `cost` is what they take of the stream's window. */
export interface Item {
  readonly type: 'item';
  item: string;
  cost: number;
}

type ToCaller =
  | { readonly type: 'demand' }
  | Item
  | { readonly type: 'metadata'; readonly name: string; readonly value: string };

export type AbortCause = 'Deadline' | 'Cancel';

/** From a front end to the core. */
export type Request =
  | CallRequest
  | readonly [type: 'signal', connectionId: number, callId: number, signal: Inbound]
  | readonly [type: 'closed', connectionId: number];

/** Every call of an open connection gets exactly one, notifications and cancelled calls included. */
type Settlement = readonly [connectionId: number, callId: number, outcome: Outcome, timesJson?: string];

export interface GrpcBinding {
  readonly path: string;
  /** Undefined if the module has none for it. */
  readonly method: string | undefined;
  readonly requestStream: boolean;
  readonly responseStream: boolean;
}

/** What the front ends need to know of the service. */
export interface Catalog {
  readonly isServing: boolean;
  readonly routes: readonly { readonly route: string; readonly method: string }[];
  readonly grpc: readonly GrpcBinding[];
}

/** From the core. */
export type Reply =
  | Settlement
  | {
      readonly type: 'signal';
      readonly connectionId: number;
      readonly callId: number;
      readonly signal: ToCaller;
    }
  | { readonly type: 'catalog'; readonly catalog: Catalog };

/** What a module says of itself. */
export interface Declaration {
  readonly methods: Readonly<Record<string, MethodSettings>>;
  readonly executors: NamedExecutors;
  readonly grpc: readonly GrpcBinding[];
  /** The source of its `CallQueue`. */
  readonly queueSource?: string;
}

/** To a worker. The first five are columns, with a row for each call. Calls start in the order that they are sent. */
export interface WorkOrder {
  readonly ids: readonly number[];
  readonly methods: readonly string[];
  readonly bodies: readonly string[];
  readonly origins: readonly Origin[];
  /** On the clock of `Date.now()`, or 0 for none. */
  readonly deadlines: readonly number[];
  /** Sent back once these calls have all started. */
  readonly mark: number;
  readonly signals: readonly (readonly [id: number, signal: Inbound])[];
}

export interface WorkResults {
  readonly type: 'results';
  /** They come before the outcomes. */
  readonly signals: readonly (readonly [id: number, signal: Outbound])[];
  readonly ids: readonly number[];
  readonly outcomes: readonly Outcome[];
  readonly mark: number;
  /** For methods where it has changed: how long a call keeps the thread. */
  readonly costs: readonly (readonly [method: string, costMs: number])[];
}

export const HEARTBEAT_INTERVAL_MS = 250;

export interface Heartbeat {
  readonly type: 'heartbeat';
  /** Since its start. */
  readonly idleMs: number;
  readonly activeMs: number;
  readonly cpuMs: number;
  /** How long each method's code has kept the thread. */
  readonly threadMs: readonly (readonly [method: string, ms: number])[];
  readonly memoryBytes: number;
}

/** From a worker. `files` are the user's own that it has read. */
export type WorkerNotice =
  | { readonly type: 'online'; readonly pid: number }
  | { readonly type: 'loaded'; readonly declaration: Declaration; readonly files: readonly string[] }
  | { readonly type: 'loadFailed'; readonly why: string; readonly files: readonly string[] }
  | { readonly type: 'crashing'; readonly stack: string }
  | Heartbeat
  | WorkResults;

export interface WorkerData {
  readonly modulePath: string;
  readonly protoPaths: readonly string[];
  readonly memberName: string;
  readonly name: string;
}

/** A worker runs at most this long a stretch of calls before its results go out. */
export const SLICE_MS = 1;
