// What all simulated clients share: one connection at a time, to any member, and calls that time out.
import type { Delivery } from '../../../runtime/broker/model/client-calls.ts';
import { readMessage } from '../../../runtime/broker/model/message-record.ts';
import type {
  Answer,
  CallType,
  Operation,
  Params,
  Push,
  Result,
} from '../../../runtime/broker/model/messages.ts';
import { visitRecords } from '../../../runtime/broker/model/record.ts';
import { Broken } from '../broken.ts';
import type { ToClient, ToMember } from './front-end.ts';
import type { Call } from './history.ts';
import type { Party, Socket } from './network.ts';
import type { World } from './world.ts';

/** It is the timeout of RocketMQ's remoting clients, which do not tell the broker of theirs. */
const STOCK_TIMEOUT_MS = 3000;
/** A timeout that falls in skipped time waits this much longer, since the broker's timers were skipped too. */
const GRACE_MS = 700;

/** `value` is there if the call succeeded. */
export type Outcome<Type extends CallType> = Call<Type> & {
  readonly isOk: boolean;
  readonly value?: Result<Type>;
};

export class Client implements Party {
  readonly hasEnded = false;
  readonly frozenSteps = undefined;
  readonly host = 'clients';
  readonly sockets = new Set<Socket<never, never>>();
  readonly world: World;
  readonly name: string;
  onPush: (push: Push) => void = () => undefined;
  /** How many connections it has made. */
  connections = 0;
  readonly #user: string;
  /** A gRPC client tells the broker its timeout, and cancels a call that it gives up. */
  readonly #grpcTimeoutMs: number | undefined;
  readonly #open = new Map<number, (answer: Answer | undefined) => void>();
  #socket: Socket<ToClient, ToMember> | undefined;
  #lastTicket = 0;
  #isStopped = false;

  constructor(world: World, name: string, user: string, protocol?: 'Remoting' | 'Grpc') {
    const { random } = world;
    this.world = world;
    this.name = name;
    this.#user = user;
    const isGrpc = (protocol ?? random.pick(['Remoting', 'Grpc'])) === 'Grpc';
    this.#grpcTimeoutMs = isGrpc ? random.pick([1000, STOCK_TIMEOUT_MS]) : undefined;
  }

  get isConnected() {
    return this.#socket !== undefined;
  }

  get isInStorm() {
    return this.world.phase === 'Storm';
  }

  get isRunning() {
    return !this.#isStopped;
  }

  call<Type extends CallType>(type: Type, params: Params<Type>): Promise<Outcome<Type>> {
    const { timeline, history, trace } = this.world;
    const operation = { type, ...params } as Operation<Type> & Operation;
    const holdMs = 'holdMs' in params ? params.holdMs : 0;
    const patienceMs = (this.#grpcTimeoutMs ?? STOCK_TIMEOUT_MS) + holdMs;
    const call = {
      client: this.name,
      operation,
      startMs: timeline.nowMs,
      deadlineMs: timeline.nowMs + patienceMs,
      doneMs: Infinity,
      answer: undefined as Answer | undefined,
      wasDelayed: false,
      isOk: false,
      value: undefined as Result<Type> | undefined,
    };
    history.calls.push(call);
    if (this.#isStopped) return new Promise(() => undefined);
    this.world.onCall?.();
    if (this.#isRestless() && this.world.random.below(1 + this.#open.size) === 0) this.close();
    const [ticket, socket] = [++this.#lastTicket, this.#connect()];
    const timeoutMs = this.#grpcTimeoutMs && patienceMs;
    trace?.(`${this.name} #${ticket} asks ${socket.other.party.host}`, operation);
    call.wasDelayed = socket.send({
      type: 'call',
      ticket,
      user: this.#user,
      operation,
      bytes: 100,
      timeoutMs,
    });
    return new Promise((resolve) => {
      const cancelTimeout = this.#watch(patienceMs, () => this.#giveUp(ticket));
      this.#open.set(ticket, (answer) => {
        cancelTimeout();
        this.#open.delete(ticket);
        trace?.(
          `${this.name} #${ticket} gets`,
          answer?.type === 'result' ? (answer.value ?? 'ok') : (answer ?? 'nothing'),
        );
        call.answer = answer;
        if (answer?.type === 'result')
          [call.isOk, call.value, call.doneMs] = [true, answer.value as Result<Type>, timeline.nowMs];
        else if (answer) this.#failed(type, answer);
        resolve(call);
      });
    });
  }

  /** Repeats a call until it succeeds, or is refused for a cause that does not pass. */
  async insist<Type extends CallType>(type: Type, params: Params<Type>) {
    for (;;) {
      const outcome = await this.call(type, params);
      if (!isPassing(outcome) || !this.isRunning) return outcome;
      await this.pause(300);
    }
  }

  pause(meanMs: number) {
    return this.world.timeline.sleep(this.world.random.between(0.2, 1.8) * meanMs);
  }

  /** Stops reading its connection for a while. */
  stall(forMs: number) {
    const socket = this.#connect();
    this.world.counts.stalls++;
    socket.send({ type: 'stall' });
    this.world.timeline.timer(forMs, () => socket.send({ type: 'resume' }));
  }

  /** Its open calls get no answer. The next call connects again. */
  close() {
    this.#socket?.close();
    this.#socket = undefined;
    for (const end of this.#open.values()) end(undefined);
  }

  /** It makes no more calls. */
  stop() {
    this.#isStopped = true;
  }

  /** Its next call goes to this member. */
  turnTo(host: string) {
    this.close();
    this.#connect(host);
  }

  #isRestless() {
    return this.isInStorm && this.world.random.chance(this.world.mix.restlessness);
  }

  #connect(wanted?: string) {
    if (this.#socket) return this.#socket;
    const { random, operator, mix } = this.world;
    const isRouted = operator.route.length > 0 && random.chance(0.75) && !this.#isRestless();
    const host = wanted ?? random.pick(isRouted ? operator.route : mix.members);
    const socket = this.world.dial<ToClient, ToMember>(this, host, ({ frontEnd }, far) =>
      frontEnd.accept(far),
    );
    socket.onClose = () => this.close();
    socket.onPacket = (packet) =>
      packet.type === 'push' ? this.onPush(packet.push) : this.#open.get(packet.ticket)?.(packet.answer);
    this.connections++;
    return (this.#socket = socket);
  }

  #watch(timeoutMs: number, giveUp: () => void) {
    const { timeline } = this.world;
    const { skippedMs } = timeline;
    let timer = timeline.timer(timeoutMs, () => {
      if (timeline.skippedMs === skippedMs) giveUp();
      else timer = timeline.timer(GRACE_MS, giveUp);
    });
    return () => timer.cancel();
  }

  #giveUp(ticket: number) {
    this.world.counts.timeouts++;
    if (this.#grpcTimeoutMs) this.#socket?.send({ type: 'cancel', ticket });
    this.#open.get(ticket)!(undefined);
    if (this.world.random.chance(0.7)) this.close();
  }

  #failed(type: CallType, { cause, message, isCutOff }: Extract<Answer, { type: 'failure' }>) {
    if (this.world.isOfDamage(message)) this.world.counts.failedReads++;
    else if (cause === 'Internal')
      this.world.timeline.fail(new Broken('internal error', `${type}: ${message}`));
    if (/(disk|topic \w+) is full/.test(message)) this.world.counts.refusedForSpace++;
    if (isCutOff) this.close();
  }
}

export function isPassing({ answer }: Pick<Call, 'answer'>) {
  return answer === undefined || (answer.type === 'failure' && answer.cause === 'Unavailable');
}

export function readDelivery({ records, logOffsets }: Delivery) {
  const messages: (ReturnType<typeof readMessage> & { logOffset: number })[] = [];
  visitRecords(Buffer.from(records.buffer, records.byteOffset, records.length), 0, (bytes, position) => {
    messages.push(Object.assign(readMessage(bytes, position), { logOffset: logOffsets[messages.length]! }));
  });
  return messages;
}
