import type { IncomingMessage } from 'node:http';
import { encodeError, invalidRequest, type Outcome } from '../model/failures.ts';
import { encodeResponseHead } from '../model/http-text.ts';
import { STALLED_READER_MS } from '../model/limits.ts';
import type { CallSource, Inbound, Outbound } from '../model/messages.ts';
import { httpStatusOf } from '../model/statuses.ts';
import type { Channel, PendingCall, Submission, Transport } from './channel.ts';
import type { Rejection } from './rejections.ts';
import { Upload } from './upload.ts';

/** Carries an upgraded connection, such as a WebSocket, to an application. The bytes pass both ways unread. */
export class Tunnel implements Transport, PendingCall {
  bytes = 0;
  readonly #channel: Channel;
  readonly #request: IncomingMessage;
  readonly #upload: Upload;
  #origin: CallSource | undefined;
  #callId = -1;
  #hasWritten = false;

  constructor(channel: Channel, request: IncomingMessage, head: Buffer) {
    const { socket } = channel;
    this.#channel = channel;
    this.#request = request;
    socket.setTimeout(0).on('timeout', () => socket.destroy());
    if (head.length > 0) socket.unshift(head);
    this.#upload = new Upload(socket, (items, isLast) => {
      channel.host.sweeper.note(items.length);
      this.#tell({ type: 'items', items, isLast });
    });
  }

  start(submission: Submission, origin: CallSource): void {
    this.bytes = submission.body.length;
    this.#origin = origin;
    this.#callId = this.#channel.submit(submission, origin, this);
  }

  reject({ status, why, headers }: Rejection): void {
    this.#refuse(status, encodeError(invalidRequest(why)), headers);
  }

  signal(signal: Outbound): void {
    const { socket } = this.#channel;
    if (signal.type === 'demand') {
      // An application that reads learns of the client's end from the stream, and may still write.
      socket.allowHalfOpen = true;
      this.#upload.demand();
    }
    if (signal.type !== 'item' || !socket.writable) return;
    this.#hasWritten = true;
    socket.write(signal.item, 'latin1', () => {
      this.#watchReader();
      this.#tell({ type: 'written', cost: signal.cost });
    });
    this.#watchReader();
  }

  answer(outcome: Outcome): void {
    if (typeof outcome === 'string') this.#close(outcome);
    else if (this.#hasWritten) this.#close('');
    else this.#refuse(httpStatusOf(outcome.code), encodeError(outcome));
  }

  review(): void {
    const { host, socket } = this.#channel;
    if (this.#origin?.name !== undefined && !host.callers.admits(this.#request.headers)) socket.destroy();
  }

  /** Only the application knows the protocol, so only it can ask its client to go. */
  askToReconnect(): void {}

  closeGracefully(): void {}

  #watchReader(): void {
    const { socket } = this.#channel;
    const timeoutMs = socket.writableLength > 0 ? STALLED_READER_MS : 0;
    if (socket.timeout !== timeoutMs) socket.setTimeout(timeoutMs);
    this.#channel.hold(socket.writableLength);
  }

  #refuse(status: number, errorJson: string, headers = {}): void {
    const body = Buffer.from(`{"error":${errorJson}}`).toString('latin1');
    const all = {
      ...headers,
      'content-type': 'application/json',
      'content-length': body.length,
      connection: 'close',
    };
    this.#close(encodeResponseHead(status, Object.entries(all)) + body);
  }

  #close(lastText: string): void {
    const { socket } = this.#channel;
    this.#upload.discard();
    if (socket.writable) socket.setTimeout(STALLED_READER_MS).write(lastText, 'latin1');
    socket.destroySoon();
  }

  #tell(signal: Inbound): void {
    this.#channel.signal(this.#callId, this, signal);
  }
}
