import type { IncomingHttpHeaders } from 'node:http';
import type { WebSocket } from 'ws';
import { CLIENT_NOTICES, CLIENT_PROTOCOL, GOING_AWAY } from '../model/client-protocol.ts';
import { TurnBatch } from '../../io/turn-batch.ts';
import { type Failure, SHUTTING_DOWN } from '../model/failures.ts';
import {
  MAX_PENDING_BYTES,
  MAX_PENDING_CALLS,
  MAX_UNSENT_BYTES,
  STALLED_READER_MS,
} from '../model/limits.ts';
import type { CallSource } from '../model/messages.ts';
import type { Channel, Transport } from './channel.ts';
import { type Exchange, handleMessage } from './session.ts';
import { encodeTextFrames } from './text-frames.ts';

const POLICY_VIOLATION = 1008;
/** Below this, unsent responses do not stop the reading of requests. */
const UNSENT_HIGH_WATER_BYTES = 1024 * 1024;
/** The header and mask of a ping or a pong take this many bytes. */
const CONTROL_FRAME_BYTES = 6;

/**
 * Carries JSON-RPC over a WebSocket. The `ws` library reads, but responses bypass it, to go out in one write for each
 * turn.
 */
export class WebSocketTransport implements Transport, Exchange {
  readonly origin: CallSource;
  readonly timeoutMs = 0;
  refusal: Failure | undefined;

  readonly #webSocket: WebSocket;
  readonly #channel: Channel;
  readonly #headers: IncomingHttpHeaders;
  readonly #responses = new TurnBatch<string | undefined>((texts) => this.#write(texts));
  #oldestResponseAt: number | undefined;
  /** This estimates how much of the next message has arrived. */
  #partialBytes = 0;
  #toldPeers = '';

  constructor(webSocket: WebSocket, channel: Channel, origin: CallSource, headers: IncomingHttpHeaders) {
    const { socket } = channel;
    this.origin = origin;
    this.#webSocket = webSocket;
    this.#channel = channel;
    this.#headers = headers;
    let receivedAt = performance.now();
    socket.prependListener('data', (chunk: Buffer) => {
      receivedAt = performance.now();
      channel.hold(this.#partialBytes + socket.writableLength);
      this.#partialBytes += chunk.length;
      channel.host.sweeper.note(chunk.length);
    });
    socket.on('timeout', () => socket.destroy());
    webSocket.on('message', (message: Buffer) => {
      this.#partialBytes = 0;
      handleMessage(channel, message, receivedAt, this);
      if (this.#hasTooMuchPending()) webSocket.pause();
    });
    const discount = (data: Buffer): void => {
      this.#partialBytes = Math.max(0, this.#partialBytes - data.length - CONTROL_FRAME_BYTES);
    };
    webSocket.on('ping', discount).on('pong', discount);
    // `ws` has already closed the connection, with the code for what the client did wrong.
    webSocket.on('error', () => undefined);
    this.review();
  }

  respond(text: string | undefined): void {
    this.#oldestResponseAt ??= performance.now();
    this.#responses.add(text);
  }

  review(): void {
    const { callers, peersJson } = this.#channel.host;
    if (!callers.admits(this.#headers)) {
      this.refusal = SHUTTING_DOWN;
      return this.#webSocket.close(POLICY_VIOLATION, 'its token was withdrawn');
    }
    if (peersJson !== this.#toldPeers) this.#notify(CLIENT_NOTICES.peers, (this.#toldPeers = peersJson));
  }

  /** JSON-RPC has no request to reconnect, so only Sluice's own client is asked. */
  askToReconnect(): void {
    this.#notify(CLIENT_NOTICES.goAway, '{}');
  }

  closeGracefully(): void {
    this.refusal = SHUTTING_DOWN;
    this.askToReconnect();
    this.#responses.flush();
    this.#closeIfDone();
  }

  #notify(method: string, paramsJson: string): void {
    if (this.#webSocket.protocol === CLIENT_PROTOCOL)
      this.respond(`{"jsonrpc":"2.0","method":"${method}","params":${paramsJson}}`);
  }

  #write(responses: (string | undefined)[]): void {
    const { socket, host } = this.#channel;
    const readyAt = this.#oldestResponseAt!;
    this.#oldestResponseAt = undefined;
    if (this.#webSocket.readyState !== this.#webSocket.OPEN) return;
    if (socket.writableLength > MAX_UNSENT_BYTES) return this.#webSocket.terminate();
    const texts = responses.filter((text) => text !== undefined);
    if (texts.length > 0) {
      socket.write(encodeTextFrames(texts), () => {
        host.stages.write.record(performance.now() - readyAt, texts.length);
        this.#regulateReading();
      });
    }
    this.#regulateReading();
    this.#closeIfDone();
  }

  #regulateReading(): void {
    const { socket } = this.#channel;
    const isBackedUp = socket.writableLength > UNSENT_HIGH_WATER_BYTES;
    // Node counts any progress of a write as activity, so a slow reader is not taken for a stalled one.
    const timeoutMs = isBackedUp ? STALLED_READER_MS : 0;
    if (socket.timeout !== timeoutMs) socket.setTimeout(timeoutMs);
    this.#channel.hold(this.#partialBytes + socket.writableLength);
    if (isBackedUp || this.#hasTooMuchPending()) this.#webSocket.pause();
    else if (this.#webSocket.isPaused) this.#webSocket.resume();
  }

  #hasTooMuchPending(): boolean {
    return this.#channel.pendingCalls >= MAX_PENDING_CALLS || this.#channel.pendingBytes >= MAX_PENDING_BYTES;
  }

  /**
   * The socket closes only after every call is answered, so this close code tells the client that no unanswered call
   * has run.
   */
  #closeIfDone(): void {
    if (this.refusal && this.#channel.pendingCalls === 0)
      this.#webSocket.close(GOING_AWAY.code, GOING_AWAY.reason);
  }
}
