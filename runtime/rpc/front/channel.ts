import type { Socket } from 'node:net';
import type { BufferSweeper } from '../../io/buffer-sweeper.ts';
import type { HeldBytes } from '../../io/held-bytes.ts';
import { SlotTable } from '../../io/slot-table.ts';
import type { AccessLog } from '../../logging/access-log.ts';
import type { StageTimes } from '../../metrics/stages.ts';
import type { Outcome } from '../model/failures.ts';
import type {
  CallRequest,
  Catalog,
  GrpcBinding,
  Inbound,
  CallSource,
  Outbound,
  Request,
} from '../model/messages.ts';
import type { Callers } from './callers.ts';
import type { Cors } from './cors.ts';
import type { Routes } from './routes.ts';

/** The connections of one IO thread share this host. */
export interface TransportHost {
  readonly stages: StageTimes;
  readonly callers: Callers;
  readonly held: HeldBytes;
  readonly sweeper: BufferSweeper;
  readonly catalog: Catalog;
  readonly routes: Routes;
  readonly cors: Cors | undefined;
  /** The core logs calls. A front end logs the requests that it turns away itself. */
  readonly accessLog: AccessLog | undefined;
  /** The bindings are keyed by gRPC path. */
  readonly bindings: ReadonlyMap<string, GrpcBinding>;
  readonly peersJson: string;
  readonly allowedHosts: readonly string[] | undefined;
  submit(request: Request): void;
}

/** A transport carries one connection's calls in one protocol. */
export interface Transport {
  /** Asks the client to open a new connection, where the protocol can do that with no failed call. */
  askToReconnect(): void;
  /** Closes the connection once the calls in progress have been answered. */
  closeGracefully(): void;
  /** This is called when the catalog, the peers or the tokens have changed. */
  review?(): void;
}

export interface PendingCall {
  readonly bytes: number;
  /** The caller can cancel the call by this id. */
  readonly idJson?: string | undefined;
  answer(outcome: Outcome, timesJson?: string): void;
  signal?(signal: Outbound): void;
  /** This is called when the connection has closed, just before the call is cancelled. */
  beforeClose?(): void;
}

export interface Submission {
  readonly type: CallRequest[0];
  readonly method: string;
  readonly body: string;
  readonly timeoutMs: number;
}

/** Tracks the unanswered calls of one connection, whatever its protocol. */
export class Channel {
  readonly id: number;
  readonly host: TransportHost;
  readonly socket: Socket;
  readonly address: string;
  pendingBytes = 0;
  readonly #pending = new SlotTable<PendingCall>();
  #lastOrigin: CallSource | undefined;
  #isClosed = false;

  constructor(id: number, socket: Socket, host: TransportHost) {
    this.id = id;
    this.socket = socket;
    this.host = host;
    this.address = socket.remoteAddress?.replace(/^::ffff:(?=.*\.)/, '') ?? '';
  }

  get pendingCalls(): number {
    return this.#pending.size;
  }

  /** Reports how much the transport keeps in memory. The connection may be closed if the thread has too much. */
  hold(bytes: number): void {
    this.host.held.set(this.socket, this.socket.destroyed ? 0 : bytes);
  }

  /** Sends a call to the core and returns its id. The call may have been answered by then. */
  submit({ type, method, body, timeoutMs }: Submission, origin: CallSource, call: PendingCall): number {
    const callId = this.#pending.add(call);
    this.pendingBytes += call.bytes;
    const changed = origin === this.#lastOrigin ? undefined : (this.#lastOrigin = origin);
    this.host.submit([type, this.id, callId, method, body, call.bytes, changed, timeoutMs]);
    // A paused WebSocket can hand over buffered calls after its close, when the core has forgotten the connection.
    if (this.#isClosed) this.#reportClosed();
    return callId;
  }

  /** Sends a signal to a call, unless the call is over. */
  signal(callId: number, call: PendingCall, signal: Inbound): void {
    if (this.#pending.get(callId) === call) this.host.submit(['signal', this.id, callId, signal]);
  }

  close(): void {
    for (const call of this.#pending.values()) call.beforeClose?.();
    this.hold(0);
    this.#isClosed = true;
    this.#reportClosed();
  }

  cancel(idJson: string): void {
    const callId = this.#pending.findSlot((call) => call.idJson === idJson);
    if (callId >= 0) this.host.submit(['signal', this.id, callId, { type: 'abort', cause: 'Cancel' }]);
  }

  answer(callId: number, outcome: Outcome, timesJson: string | undefined): void {
    const call = this.#pending.take(callId);
    if (!call) return;
    this.pendingBytes -= call.bytes;
    call.answer(outcome, timesJson);
  }

  receive(callId: number, signal: Outbound): void {
    this.#pending.get(callId)?.signal?.(signal);
  }

  #reportClosed(): void {
    this.#lastOrigin = undefined;
    this.host.submit(['closed', this.id]);
  }
}
