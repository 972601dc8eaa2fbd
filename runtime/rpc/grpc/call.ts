import { DEFAULT_WINDOW_BYTES } from '../../grpc/limits.ts';
import type { GrpcStream } from '../../grpc/stream.ts';
import type { Outcome } from '../model/failures.ts';
import type { Channel, PendingCall } from '../front/channel.ts';
import type { GrpcBinding, Inbound, CallSource, Outbound } from '../model/messages.ts';
import { failureTrailers } from './trailers.ts';

/** Joins a stream to its call. A streamed request is read only as fast as its handler asks. */
export class GrpcCall implements PendingCall {
  bytes = DEFAULT_WINDOW_BYTES;
  readonly #channel: Channel;
  readonly #grpc: GrpcStream;
  readonly #binding: GrpcBinding;
  #callId = -1;
  #isWanted = false;
  #hasEnded = false;
  #items = '';

  constructor(channel: Channel, grpc: GrpcStream, binding: GrpcBinding) {
    this.#channel = channel;
    this.#grpc = grpc;
    this.#binding = binding;
  }

  start(origin: CallSource): void {
    const grpc = this.#grpc;
    const receivedAt = performance.now();
    const submit = (body: string): void => {
      const nowMs = performance.now();
      this.#channel.host.stages.read.record(nowMs - receivedAt);
      // The core takes 0 for no timeout.
      const leftMs = grpc.deadlineMs === Infinity ? 0 : Math.max(grpc.deadlineMs - nowMs, Number.MIN_VALUE);
      this.#callId = this.#channel.submit(
        { type: 'call', method: this.#binding.method!, body, timeoutMs: leftMs },
        origin,
        this,
      );
    };
    grpc.onClose = () => this.#tell({ type: 'abort', cause: 'Cancel' });
    if (this.#binding.requestStream) {
      grpc.readMany((frames, isLast) => this.#received(frames, isLast));
      grpc.pause();
      return submit('');
    }
    grpc.readOne((frame) => {
      this.bytes = frame.length;
      submit(frame.toString('latin1'));
    });
  }

  signal(signal: Outbound): void {
    const grpc = this.#grpc;
    if (signal.type === 'metadata') {
      grpc.addMetadata(signal.name, signal.value);
    } else if (signal.type === 'item') {
      grpc.write(signal.item, (cost) => this.#tell({ type: 'written', cost }), signal.cost);
    } else {
      this.#isWanted = true;
      this.#received([], false);
    }
  }

  answer(outcome: Outcome): void {
    const grpc = this.#grpc;
    if (typeof outcome !== 'string') return grpc.finish(failureTrailers(outcome));
    const readyAt = performance.now();
    if (outcome)
      grpc.write(outcome, () => this.#channel.host.stages.write.record(performance.now() - readyAt));
    grpc.finish();
  }

  #received(frames: Buffer[], isLast: boolean): void {
    const grpc = this.#grpc;
    this.#items += Buffer.concat(frames).toString('latin1');
    this.#hasEnded ||= isLast;
    if (!this.#isWanted || grpc.isOver) return;
    if (!this.#items && !this.#hasEnded) return grpc.resume();
    this.#isWanted = false;
    grpc.pause();
    this.#tell({ type: 'items', items: this.#items, isLast: this.#hasEnded });
    this.#items = '';
  }

  #tell(signal: Inbound): void {
    this.#channel.signal(this.#callId, this, signal);
  }
}
