import type { Socket } from 'node:net';
import { type ClientOptions, WebSocket } from 'ws';
import { InexactError, parseExact } from '../control/exact-json.ts';
import { TurnBatch } from '../io/turn-batch.ts';
import { unsendableResult } from '../rpc/model/failures.ts';
import { connectionLost, type ErrorBody, MOVED } from './errors.ts';
import {
  CANCEL_METHOD,
  CLIENT_NOTICES,
  CLIENT_PROTOCOL,
  GOING_AWAY,
  type PeersNotice,
  type ResponseMeta,
} from '../rpc/model/client-protocol.ts';

const HANDSHAKE_TIMEOUT_MS = 5000;
const PING_AFTER_MS = 3000;
const DEAD_AFTER_MS = 10_000;
const MAX_UNSENT_BYTES = 64 * 1024 * 1024;

export interface Response {
  readonly result?: unknown;
  readonly error?: ErrorBody;
  readonly meta?: ResponseMeta;
}

export interface Awaiting {
  answer(response: Response, link: Link): void;
}

export interface LinkListener {
  /** This is called when the link opens, and whenever its pod sends a new list of peers. */
  onPeers(link: Link, notice: PeersNotice): void;
  /** This is called when the link stops taking calls. `status` is set if the server refused its handshake. */
  lost(link: Link, why: string, status?: number): void;
}

/** A link is one WebSocket to one pod, with the calls that wait for answers on it. */
export class Link {
  /** This is the pod's name, once the pod has sent it. */
  member: string | undefined;
  /** After the pod refuses a call, other links are preferred until this time. */
  busyUntil = 0;
  readonly closed: Promise<void>;
  readonly #webSocket: WebSocket;
  readonly #listener: LinkListener;
  readonly #awaiting = new Map<number, Awaiting>();
  readonly #uncork = new TurnBatch<Socket>(([socket]) => socket!.uncork());
  #socket: Socket | undefined;
  #nextId = 0;
  #silentMs = 0;
  #isRetired = false;

  constructor(url: string, options: ClientOptions, listener: LinkListener) {
    let why = 'the connection closed';
    let status: number | undefined;
    const webSocket = new WebSocket(url, CLIENT_PROTOCOL, {
      ...options,
      handshakeTimeout: HANDSHAKE_TIMEOUT_MS,
      perMessageDeflate: false,
    });
    this.#webSocket = webSocket;
    this.#listener = listener;
    webSocket.on('upgrade', ({ socket }) => (this.#socket = socket));
    webSocket.on('open', () => this.#socket?.on('data', () => (this.#silentMs = 0)));
    webSocket.on('unexpected-response', (_request, response) => {
      status = response.statusCode;
      webSocket.terminate();
    });
    webSocket.on(
      'error',
      (error: NodeJS.ErrnoException) =>
        (why = status ? `it answered ${status}` : error.message || String(error.code)),
    );
    webSocket.on('message', (data: Buffer) => this.#receive(data.toString()));
    this.closed = new Promise((resolve) =>
      webSocket.on('close', (code, reason) => {
        this.#giveUp(why, status);
        const hasMoved = code === GOING_AWAY.code && reason.toString() === GOING_AWAY.reason;
        const error = hasMoved ? MOVED : connectionLost(why);
        for (const call of this.#awaiting.values()) call.answer({ error }, this);
        this.#awaiting.clear();
        resolve();
      }),
    );
  }

  get isUsable(): boolean {
    const { readyState, bufferedAmount } = this.#webSocket;
    return (
      this.member !== undefined &&
      !this.#isRetired &&
      readyState === WebSocket.OPEN &&
      bufferedAmount < MAX_UNSENT_BYTES
    );
  }

  get load(): number {
    return this.#awaiting.size;
  }

  /** Sends a request and returns its id. `members` is the JSON of the request's members after the id. */
  send(members: string, call: Awaiting): number {
    const id = this.#nextId++;
    this.#awaiting.set(id, call);
    this.#write(`{"jsonrpc":"2.0","id":${id},${members}}`);
    return id;
  }

  cancel(id: number): void {
    if (this.#awaiting.has(id))
      this.#write(`{"jsonrpc":"2.0","method":"${CANCEL_METHOD}","params":{"id":${id}}}`);
  }

  /** Closes the link once its calls are answered. */
  retire(): void {
    this.#isRetired = true;
    if (this.#awaiting.size === 0) this.#webSocket.close();
  }

  /** Closes the link at once. Use this only when no call still waits on it. */
  close(): void {
    this.#isRetired = true;
    this.#webSocket.close();
  }

  /**
   * Pings a silent pod and drops a dead one, since a pod on a lost node closes nothing. Silence is counted in calls of
   * this method, so a pause of the client blames no pod.
   */
  checkLiveness(intervalMs: number): void {
    if (this.#webSocket.readyState === WebSocket.CONNECTING) return;
    this.#silentMs += intervalMs;
    if (this.#silentMs >= DEAD_AFTER_MS) this.#webSocket.terminate();
    else if (this.#silentMs >= PING_AFTER_MS) this.#webSocket.ping();
  }

  #write(text: string): void {
    if (this.#socket?.writableCorked === 0) {
      this.#socket.cork();
      this.#uncork.add(this.#socket);
    }
    this.#webSocket.send(text);
  }

  #receive(text: string): void {
    let message: Response & { id?: number; method?: string; params?: unknown };
    try {
      message = Object(parseResponse(text)) as typeof message;
    } catch {
      return this.#webSocket.terminate();
    }
    if (message.method === CLIENT_NOTICES.peers) {
      const notice = message.params as PeersNotice;
      this.member = notice.self;
      return this.#listener.onPeers(this, notice);
    }
    if (message.method === CLIENT_NOTICES.goAway) this.#giveUp('the pod asked for a new connection');
    const call = this.#awaiting.get(message.id!);
    this.#awaiting.delete(message.id!);
    call?.answer(message, this);
    if (this.#isRetired) this.retire();
  }

  #giveUp(why: string, status?: number): void {
    this.#isRetired = true;
    this.#listener.lost(this, why, status);
  }
}

/** A result that cannot be read exactly fails its own call, and not the others of the connection. */
function parseResponse(text: string): unknown {
  try {
    return parseExact(text);
  } catch (error) {
    if (!(error instanceof InexactError)) throw error;
    return { ...(JSON.parse(text) as object), error: unsendableResult(`its result has ${error.message}`) };
  }
}
