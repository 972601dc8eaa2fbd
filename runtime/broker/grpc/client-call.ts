import type { GrpcConnection } from '../../grpc/connection.ts';
import type { GrpcStream } from '../../grpc/stream.ts';
import type { TurnQueue } from '../../grpc/turn-queue.ts';
import { failure } from '../model/failure.ts';
import { deliveredBytes } from '../model/messages.ts';
import type { Answer } from '../model/messages.ts';
import type { CoreCall, CoreConnection, Question } from './core-connection.ts';

/** A deadline may be years away, and no timer can wait that long. */
const MAX_CALL_MS = 24 * 3_600_000;
const GIVEN_UP = { ...failure('Unavailable', 'the client has given the call up'), isGivenUp: true };

/** What the calls of one client's connection share. */
export interface CallHost {
  readonly core: CoreConnection;
  readonly connection: Pick<GrpcConnection, 'leaving' | 'ping'>;
  /** For the work of calls that have begun. */
  readonly turns: TurnQueue;
}

/** Asks the core on behalf of one call of a client, or of several. */
export interface Caller {
  readonly deadlineMs: number | undefined;
  askCore(call: CoreCall): Promise<Answer>;
}

/** One gRPC call while it is served. What it asks of the core has its deadline, and is cancelled with it. */
export class ClientCall implements Caller {
  /** On the clock of `performance.now()`. Where the client has set none, the core has its own. */
  readonly deadlineMs: number | undefined;
  /** This is called when the stream closes. */
  onGone: (() => void) | undefined;
  readonly #stream: GrpcStream;
  readonly #host: CallHost;
  readonly #questions: Question[] = [];
  #creditBytes = 0;
  /** Undefined until the stream has closed. */
  #isAnswered: boolean | undefined;
  #left: PromiseWithResolvers<boolean> | undefined;

  constructor(stream: GrpcStream, host: CallHost) {
    this.#stream = stream;
    this.#host = host;
    if (stream.deadlineMs < Infinity)
      this.deadlineMs = Math.min(stream.deadlineMs, performance.now() + MAX_CALL_MS);
    stream.onClose = (isAnswered) => this.#closed(isAnswered);
  }

  get core(): CoreConnection {
    return this.#host.core;
  }

  /** This is true a moment before `onGone` is called. */
  get isGivenUp(): boolean {
    return this.#stream.isOver || !this.#host.core.isOpen;
  }

  /** It aborts when the connection begins to go away. */
  get leaving(): AbortSignal {
    return this.#host.connection.leaving;
  }

  /** The delivery credit of what it resolves to stays taken until this call's own answer has left, or never will. */
  askCore(call: CoreCall): Promise<Answer> {
    return this.askCoreFor([this], call);
  }

  /** Asks for several calls of one connection, this among them. The question is cancelled as soon as any of them is. */
  askCoreFor(calls: readonly ClientCall[], call: CoreCall): Promise<Answer> {
    const { core } = this.#host;
    // A question on a connection that has closed would open it again in the core, for good.
    if (calls.some(({ isGivenUp }) => isGivenUp)) return Promise.resolve(GIVEN_UP);
    return new Promise((resolve) => {
      const onAnswer = (answer: Answer): void => {
        if (this.#isAnswered === undefined) this.#creditBytes += deliveredBytes(answer);
        else core.sent(deliveredBytes(answer));
        resolve(answer);
      };
      const question = core.call(call, onAnswer, calls.length);
      for (const each of calls) {
        if (each.#isAnswered === undefined) each.#questions.push(question);
        else core.cancel(question);
      }
    });
  }

  /** Does work that may take milliseconds, in a turn that has time for it. */
  inTurn<Value>(work: () => Value | Promise<Value>): Promise<Value> {
    if (this.#host.turns.isClear) return Promise.try(work);
    return new Promise((resolve) => this.#host.turns.add(() => resolve(Promise.try(work))));
  }

  /** Counts what decompression has added to the request. Returns false if the thread has no room for that. */
  enlargeRequest(bytes: number): boolean {
    return this.#stream.enlargeRequest(bytes);
  }

  /** Resolves to whether the client has answered a ping, which shows that it has read all that was written before. */
  ping(): Promise<boolean> {
    return this.#host.connection.ping();
  }

  /** Resolves to true once the whole answer is written to the socket, and to false once it never will be. */
  hasLeft(): Promise<boolean> {
    if (this.#isAnswered !== undefined) return Promise.resolve(this.#isAnswered);
    return (this.#left ??= Promise.withResolvers()).promise;
  }

  #closed(isAnswered: boolean): void {
    const { core } = this.#host;
    this.#isAnswered = isAnswered;
    for (const question of this.#questions) core.cancel(question);
    core.sent(this.#creditBytes);
    this.#left?.resolve(isAnswered);
    this.onGone?.();
  }
}
