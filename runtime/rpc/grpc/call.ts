import type { Outcome } from '../failures.ts';
import type { Channel, PendingCall } from '../front/channel.ts';
import type { GrpcBinding, Inbound, Origin, Outbound } from '../messages.ts';
import type { GrpcStream } from './stream.ts';
import { joinChunksWhilePaused, UNREAD_WINDOW_BYTES } from './unread.ts';
import { failureTrailers } from './wire.ts';

/** Joins a stream to its call. A streamed request is read only as fast as its handler asks. */
export class GrpcCall implements PendingCall {
  bytes = UNREAD_WINDOW_BYTES;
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

  start(origin: Origin, timeoutMs: number, onSubmit: () => void): void {
    const grpc = this.#grpc;
    const receivedAt = performance.now();
    const submit = (body: string): void => {
      const readMs = performance.now() - receivedAt;
      this.#channel.host.stages.read.record(readMs);
      onSubmit();
      const leftMs = timeoutMs && Math.max(timeoutMs - readMs, Number.MIN_VALUE);
      this.#callId = this.#channel.submit(
        { type: 'call', method: this.#binding.method!, body, timeoutMs: leftMs },
        origin,
        this,
      );
    };
    grpc.stream.on('close', () => this.#tell({ type: 'abort', cause: 'Cancel' }));
    if (this.#binding.requestStream) {
      joinChunksWhilePaused(grpc.stream);
      grpc.read((items, isLast) => this.#received(items, isLast));
      grpc.stream.pause();
      return submit('');
    }
    grpc.readOne((body) => {
      this.bytes = body.length;
      submit(body);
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

  settle(outcome: Outcome): void {
    const grpc = this.#grpc;
    if (typeof outcome !== 'string') return grpc.finish(failureTrailers(outcome));
    const readyAt = performance.now();
    if (outcome)
      grpc.write(outcome, () => this.#channel.host.stages.write.record(performance.now() - readyAt));
    grpc.finish();
  }

  #received(items: string[], isLast: boolean): void {
    const { stream, isOver } = this.#grpc;
    this.#items += items.join('');
    this.#hasEnded ||= isLast;
    if (!this.#isWanted || isOver) return;
    if (!this.#items && !this.#hasEnded) return void stream.resume();
    this.#isWanted = false;
    stream.pause();
    this.#tell({ type: 'items', items: this.#items, isLast: this.#hasEnded });
    this.#items = '';
  }

  #tell(signal: Inbound): void {
    this.#channel.signal(this.#callId, this, signal);
  }
}
