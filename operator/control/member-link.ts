import { type RawData, WebSocket } from 'ws';
import { backoffMs } from '../../runtime/control/backoff.ts';
import {
  type Command,
  type Directive,
  type Happenings,
  type Notice,
  MAX_CONTROL_MESSAGE_BYTES,
} from '../../runtime/control/messages.ts';
import { type Problem, type Report, REPORT_INTERVAL_MS } from '../../runtime/control/report.ts';
import { type ReplicaStatus, SILENCE_LIMIT_MS } from '../../runtime/control/shard.ts';
import type { ClockReading } from '../../runtime/control/wall-clock.ts';
import { codeOf, messageOf } from '../platform/errors.ts';
import type { OperatorIdentity } from './identity.ts';
import { dialControl, parseNotice } from './dial.ts';

const REDIAL = { firstMs: 25, maxMs: 500 };
const HANDSHAKE_TIMEOUT_MS = 2000;
const ANSWER_TIMEOUT_MS = 5000;
const DEAD_LINK_MS = 4 * REPORT_INTERVAL_MS;
/** Node gives these codes for a certificate that has expired or that another CA has issued. */
const UNTRUSTED_CODES = new Set<string | undefined>([
  'CERT_HAS_EXPIRED',
  'CERT_SIGNATURE_FAILURE',
  'DEPTH_ZERO_SELF_SIGNED_CERT',
  'SELF_SIGNED_CERT_IN_CHAIN',
  'UNABLE_TO_GET_ISSUER_CERT',
  'UNABLE_TO_GET_ISSUER_CERT_LOCALLY',
  'UNABLE_TO_VERIFY_LEAF_SIGNATURE',
]);

export interface LinkTarget {
  readonly memberName: string;
  readonly url: string;
  readonly identity: OperatorIdentity;
}

export interface LinkListener {
  /** This is called when the member has said who it is. No directive has been sent on the new connection yet. */
  opened(): void;
  reported(report: Report, previous: Report | undefined, happenings: Happenings | undefined): void;
  /** This is called when a new replica status arrives, or when the last one becomes too old to trust. */
  replicaChanged(): void;
  warned(warning: Problem): void;
  closed(): void;
}

/**
 * This is the control channel to one member. It redials until it is stopped, and keeps only what the present connection
 * has said.
 */
export class MemberLink {
  readonly target: LinkTarget;
  pid: number | undefined;
  startedAt: string | undefined;
  report: Report | undefined;
  replica: ReplicaStatus | undefined;
  /** This says why the last connection failed. */
  failure: string | undefined;
  /** This is true if the last connection failed because the member's certificate was not accepted. */
  isUntrusted = false;
  /** This is true while the link is open to a member that knows the commands of the history. */
  keepsHistory = false;

  readonly #listener: LinkListener;
  readonly #sent = new Map<Directive['type'], string>();
  readonly #asked = new Map<number, PromiseWithResolvers<unknown>>();
  /** The id 0 is for commands whose answer nobody waits for. */
  #lastId = 0;
  #socket: WebSocket | undefined;
  #takesClock = false;
  #failures = 0;
  #redial: NodeJS.Timeout | undefined;
  #replicaExpiry: NodeJS.Timeout | undefined;
  #stopped = false;

  constructor(target: LinkTarget, listener: LinkListener) {
    this.target = target;
    this.#listener = listener;
    this.#dial();
  }

  /** Sends nothing while the link is down, or when this connection has already carried the same directive. */
  send(directive: Directive): void {
    if (this.pid === undefined) return;
    const text = JSON.stringify(directive);
    if (this.#sent.get(directive.type) === text) return;
    if ((this.#socket?.bufferedAmount ?? 0) > MAX_CONTROL_MESSAGE_BYTES)
      return this.#drop('it does not read');
    this.#sent.set(directive.type, text);
    this.#socket?.send(text);
  }

  /** A reading that waited behind other messages would be wrong, so none is sent while any wait. */
  sendClock(reading: ClockReading): void {
    if (this.pid === undefined || !this.#takesClock || this.#socket?.bufferedAmount !== 0) return;
    this.#socket.send(
      JSON.stringify({ type: 'command', id: 0, command: { name: 'clock', reading } } satisfies Directive),
    );
  }

  /** Resolves to the member's answer. It fails if the link is down or closes, or if the answer is late. */
  async command(command: Command): Promise<unknown> {
    if (this.pid === undefined || (this.#socket?.bufferedAmount ?? 0) > MAX_CONTROL_MESSAGE_BYTES)
      throw new Error('the link is down');
    const id = ++this.#lastId;
    const answer = Promise.withResolvers<unknown>();
    using _ = setTimeout(() => answer.reject(new Error('it did not answer in time')), ANSWER_TIMEOUT_MS);
    this.#asked.set(id, answer);
    this.#socket?.send(JSON.stringify({ type: 'command', id, command } satisfies Directive));
    return await answer.promise.finally(() => this.#asked.delete(id));
  }

  stop(): void {
    this.#stopped = true;
    clearTimeout(this.#redial);
    this.#socket?.terminate();
  }

  #dial(): void {
    const socket = dialControl(this.target.url, this.target.identity, HANDSHAKE_TIMEOUT_MS);
    const watchdog = setTimeout(() => this.#drop('it went silent'), DEAD_LINK_MS);
    this.#socket = socket;
    socket.on('message', (data) => {
      if (socket.readyState !== WebSocket.OPEN) return;
      watchdog.refresh();
      this.#receive(data);
    });
    socket.on('error', (error) => {
      this.failure = codeOf(error) ?? messageOf(error);
      this.isUntrusted = UNTRUSTED_CODES.has(codeOf(error));
    });
    socket.on('close', () => {
      clearTimeout(watchdog);
      this.#closed();
    });
  }

  #receive(data: RawData): void {
    const notice = parseNotice(data);
    if (!notice) return this.#drop('it sent a message that this operator does not understand');
    if (notice.type === 'hello') return this.#greeted(notice);
    if (this.pid === undefined) return this.#drop('it did not say who it is');
    if (notice.type === 'replica') return this.#replicaReported(notice.status);
    if (notice.type === 'warning') return this.#listener.warned(notice.warning);
    if (notice.type === 'answer') return this.#answered(notice);
    const previous = this.report;
    this.report = notice.report;
    this.#failures = 0;
    this.#listener.reported(notice.report, previous, notice.happenings);
  }

  #answered({ id, result, failure }: Extract<Notice, { type: 'answer' }>): void {
    if (failure === undefined) this.#asked.get(id)?.resolve(result);
    else this.#asked.get(id)?.reject(new Error(failure));
  }

  #greeted({
    memberName,
    pid,
    startedAt,
    takesClock = false,
    keepsHistory = false,
  }: Extract<Notice, { type: 'hello' }>): void {
    // Pod addresses are reused, and all members of a cluster show the same certificate.
    if (memberName !== this.target.memberName) return this.#drop('another member has its address');
    this.pid = pid;
    this.startedAt = startedAt;
    this.#takesClock = takesClock;
    this.keepsHistory = keepsHistory;
    this.failure = undefined;
    this.isUntrusted = false;
    this.#listener.opened();
  }

  #replicaReported(status: ReplicaStatus): void {
    if (status.name !== this.target.memberName) return this.#drop('it spoke for another member');
    this.replica = status;
    this.#replicaExpiry ??= setTimeout(() => {
      // One thread makes both the replica status and the report, so the last report cannot be trusted either.
      this.replica = this.report = undefined;
      this.#listener.replicaChanged();
    }, SILENCE_LIMIT_MS);
    this.#replicaExpiry.refresh();
    this.#listener.replicaChanged();
  }

  #drop(why: string): void {
    this.failure = why;
    this.isUntrusted = false;
    this.#socket?.terminate();
  }

  #closed(): void {
    const wasOpen = this.pid !== undefined;
    clearTimeout(this.#replicaExpiry);
    this.pid = this.startedAt = this.report = this.replica = this.#replicaExpiry = undefined;
    this.#sent.clear();
    this.keepsHistory = false;
    for (const answer of this.#asked.values()) answer.reject(new Error('the link closed'));
    if (this.#stopped) return;
    this.#redial = setTimeout(() => this.#dial(), backoffMs(REDIAL, ++this.#failures));
    if (wasOpen) this.#listener.closed();
  }
}
