import type { NamedExecutors } from '../../control/executors.ts';
import type { MethodSettings } from '../../control/settings.ts';
import type { Subscribe } from '../../control/subscribe.ts';
import type { MetricsUpdate } from '../../metrics/user-families.ts';
import type { Message } from '../../service/index.ts';
import type { ExposedMethod } from './discovery.ts';
import type { Failure, Outcome } from './failures.ts';

// The messages that every call sends between threads are tuples and columns, which clone several times faster than
// objects.

/** This says who is calling, and how. Calls share one object where they can, so that it is cloned only once. */
export interface CallSource {
  readonly address: string;
  /** This is the name of the caller's token. */
  readonly name: string | undefined;
  readonly metadataJson: string;
  /** A caller may name its own flow, to have turns of its own in a Fair queue. */
  readonly flow: string | undefined;
  /** A gRPC call has a path. Its body and result are protobuf messages, as latin1 text. */
  readonly grpcPath: string | undefined;
  /** This is true for Sluice's own client, which reads JSON exactly and gets the stage times with each reply. */
  readonly isOwnClient: boolean;
  /** A call for a broker's message has this. Its body is then latin1 text. */
  readonly message?: Omit<Message, 'body'>;
  /** A gRPC reflection call has the paths of the rpcs that it must not show. */
  readonly hiddenPaths?: readonly string[];
  /** A call for the service's OpenRPC or OpenAPI document has the methods that it is to describe. */
  readonly exposed?: readonly ExposedMethod[];
  /** This is true if the call came by a route, or is for an application. Its result may then be an HTTP response. */
  readonly isHttp?: boolean;
  /** If the call has this, its body is a whole HTTP request, and the headers are there and not in `metadataJson`. */
  readonly socket?: ClientSocket | undefined;
}

export interface ClientSocket {
  readonly port: number;
  readonly localAddress: string;
  readonly localPort: number;
  readonly isEncrypted: boolean;
}

/**
 * A `route` is a call that came by its method's HTTP route. An application's request that matches no named route has an
 * empty method. A notification runs even if its connection closes, since nobody was going to wait for it.
 */
export type CallRequest<Origin = CallSource> = readonly [
  type: 'call' | 'route' | 'notification',
  connectionId: number,
  callId: number,
  method: string,
  body: string,
  bytes: number,
  origin: Origin,
  /** This is the caller's timeout, or 0 for none. */
  timeoutMs: number,
];

/** A front end leaves out an origin that is the same as that of the connection's last call. */
export type SentCall = CallRequest<CallSource | undefined>;

/** These signals go to a running call. */
export type Inbound =
  | { readonly type: 'abort'; readonly cause: AbortCause }
  /** This answers `demand` with whole messages, joined. */
  | { readonly type: 'items'; readonly items: string; readonly isLast: boolean }
  /** This says that items which the call sent have been written, and gives the sum of their costs. */
  | { readonly type: 'written'; readonly cost: number }
  | Published;

export interface Published {
  readonly type: 'published';
  readonly id: number;
  readonly messageId?: string;
  readonly failure?: string;
}

export interface Publication {
  readonly type: 'publish';
  readonly id: number;
  readonly topic: string;
  /** The body's bytes are carried as latin1 text. */
  readonly body: string;
  /** The options are carried as JSON. */
  readonly options: string;
  /** These properties carry the trace on to the message's consumers. */
  readonly carrier: Readonly<Record<string, string>> | undefined;
}

/** These signals come from a running call. */
export type Outbound =
  | Publication
  | ToCaller
  | { readonly type: 'lingering' }
  /** The call came with no trace, and its worker has begun this one. */
  | { readonly type: 'traced'; readonly traceId: string };

/**
 * An item is one message of a streamed response, or several joined. `cost` is what they take of the stream's window.
 */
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

/** A front end sends these to the core. */
export type Request =
  | SentCall
  | readonly [type: 'signal', connectionId: number, callId: number, signal: Inbound]
  | readonly [type: 'closed', connectionId: number];

/** Every call of an open connection gets exactly one answer, including notifications and cancelled calls. */
type Answer = readonly [connectionId: number, callId: number, outcome: Outcome, timesJson?: string];

export interface GrpcBinding {
  readonly path: string;
  /** The method is undefined if the module has none for this rpc. */
  readonly method: string | undefined;
  readonly requestStream: boolean;
  readonly responseStream: boolean;
}

export interface CatalogRoute {
  readonly route: string;
  readonly method: string;
  readonly isRaw?: boolean | undefined;
  readonly isAnonymous?: boolean | undefined;
  readonly maxBodyBytes?: number | undefined;
}

/** The catalog is what the front ends need to know of the service. */
export interface Catalog {
  readonly isServing: boolean;
  readonly isApplication?: boolean | undefined;
  readonly routes: readonly CatalogRoute[];
  readonly grpc: readonly GrpcBinding[];
}

/** The core sends these to a front end. */
export type Reply =
  | Answer
  | {
      readonly type: 'signal';
      readonly connectionId: number;
      readonly callId: number;
      readonly signal: ToCaller;
    }
  | { readonly type: 'catalog'; readonly catalog: Catalog };

/** A declaration is what a loaded module says about itself. */
export interface Declaration {
  /** An application declares no methods. It takes every HTTP request. */
  readonly isApplication?: boolean;
  /** This is true if the workers have an OpenTelemetry SDK. */
  readonly isTraced?: boolean;
  readonly methods: Readonly<Record<string, MethodSettings>>;
  /** These are keyed by method. */
  readonly subscribes?: Readonly<Record<string, Subscribe>>;
  readonly executors: NamedExecutors;
  readonly grpc: readonly GrpcBinding[];
  /** This is the source text of the module's `CallQueue` class. */
  readonly queueSource?: string;
}

/**
 * The pool sends this to a worker. The first five fields are columns, with a row for each call. Calls start in the
 * order that they are sent.
 */
export interface WorkOrder {
  readonly type?: undefined;
  readonly ids: readonly number[];
  readonly methods: readonly string[];
  readonly bodies: readonly string[];
  /** An origin that the worker knows is given as its slot. */
  readonly origins: readonly (CallSource | number)[];
  /** Each deadline is on the clock of `Date.now()`, or 0 for none. */
  readonly deadlines: readonly number[];
  /** Only a worker that traces gets the times at which the calls reached the scheduler, on the pod's clock. */
  readonly arrivals?: readonly number[] | undefined;
  /** The worker sends this mark back once all these calls have started. */
  readonly mark: number;
  readonly signals: readonly (readonly [id: number, signal: Inbound])[];
}

/** A call that was refused, or that lost its worker, is given to any worker for its span. */
export interface UnfinishedCall {
  readonly type: 'unfinished';
  readonly method: string;
  readonly origin: CallSource;
  /** This is the start of an HTTP request's first line. */
  readonly request: string | undefined;
  readonly traceparent: string | undefined;
  readonly failure: Failure;
  readonly arrivedAt: number;
  readonly endedAt: number;
}

/** On `stop`, a worker runs the service's stop hook and exits. On `collect`, it sends all its module's metrics. */
export type Order =
  WorkOrder | Published | UnfinishedCall | { readonly type: 'stop' } | { readonly type: 'collect' };

export interface WorkResults {
  readonly type: 'results';
  /** The signals must be handled before the outcomes. */
  readonly signals: readonly (readonly [id: number, signal: Outbound])[];
  readonly ids: readonly number[];
  readonly outcomes: readonly Outcome[];
  readonly mark: number;
  /** For each method where it has changed, this says how long a call occupies the thread. */
  readonly costs: readonly (readonly [method: string, costMs: number])[];
}

export const HEARTBEAT_INTERVAL_MS = 250;

export interface Heartbeat {
  readonly type: 'heartbeat';
  /** These times are totals since the worker started. */
  readonly idleMs: number;
  readonly activeMs: number;
  readonly cpuMs: number;
  /** Each method's code has occupied the thread for this long in all. */
  readonly threadMs: readonly (readonly [method: string, ms: number])[];
  readonly memoryBytes: number;
}

/** A worker sends these to its pool. `files` are the user's own files that it has read. */
export type WorkerNotice =
  | { readonly type: 'online'; readonly pid: number }
  | { readonly type: 'loaded'; readonly declaration: Declaration; readonly files: readonly string[] }
  | { readonly type: 'loadFailed'; readonly why: string; readonly files: readonly string[] }
  | { readonly type: 'crashing'; readonly stack: string }
  | ({ readonly type: 'metrics' } & MetricsUpdate)
  /** This is a publication of the service's hooks, which belongs to no call. */
  | Publication
  | Heartbeat
  | WorkResults;

export interface WorkerIdentity {
  readonly name: string;
  /** This is the lowest number that no other worker of the same revision had when this one started. */
  readonly instance: number;
}

export interface WorkerData extends WorkerIdentity {
  readonly modulePath: string;
  readonly protoPaths: readonly string[];
  /** This is the working directory with which the pod started. */
  readonly directory: string;
  /** A debugger can attach to the worker at this port. */
  readonly debugPort?: number | undefined;
  readonly clusterName: string;
  readonly memberName: string;
}

/** A worker runs calls for at most this long at a stretch before it sends their results. */
export const SLICE_MS = 1;
