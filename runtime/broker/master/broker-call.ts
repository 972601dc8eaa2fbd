import { Call } from '../../scheduler/call.ts';
import type { CallClass, Refusal } from '../../scheduler/call.ts';
import type { Scheduler } from '../../scheduler/scheduler.ts';
import type { Access } from '../features/access.ts';
import type { Delivery, LocatedPull } from '../model/client-calls.ts';
import type { Clock } from '../model/clock.ts';
import { Overload, failure } from '../model/failure.ts';
import type { Answer, CallRequest, CallType } from '../model/messages.ts';
import type { Admit, CallContext } from './call-context.ts';
import { ConnectionClosedError } from './client-connection.ts';
import type { ClientConnection } from './client-connection.ts';
import type { ReadKind } from './delivery-credit.ts';
import { ScheduledRead } from './scheduled-read.ts';
import type { Turn } from './throttle.ts';

const SEND: CallClass = { name: 'send', priority: 'Normal', access: 'Write' };
/** Routes, heartbeats and offsets go on while sends fill the byte cap. */
const CONTROL: CallClass = { name: 'control', priority: 'High', access: 'Read' };
const WRITES = new Set<CallType>(['send', 'retry', 'reply']);
/** These begin without a handler, and take one for each read that they make. */
const READS = new Set<CallType>(['pull', 'pop', 'findByKey', 'findByOffset', 'lookUp']);

export const GIVEN_UP = {
  ...failure('Unavailable', 'the call passed its deadline, or its caller gave it up'),
  isGivenUp: true,
};

/** The link of the member that forwarded a call. That member sends the call again if the link closes. */
export interface ForwardingPeer {
  readonly isClosed: boolean;
}

/** A user may read this much, and at least one message. It calls `end` with what it did read. */
export interface ReadPermit {
  readonly maxBytes: number;
  end(bytes: number): void;
}

export interface CallHost {
  readonly admission: { beginRead(call: BrokerCall): ReadPermit | Promise<ReadPermit> };
  readonly scheduler: Scheduler;
  readonly clock: Clock;
  run(call: BrokerCall): void;
  answer(call: BrokerCall, answer: Answer, isRelayed?: boolean): void;
}

/** One call, from its arrival to its answer, with the handlers and the delivery credit that it uses. */
export class BrokerCall extends Call implements CallContext {
  readonly connection: ClientConnection;
  readonly request: CallRequest;
  readonly peer: ForwardingPeer | undefined;
  /** Its place among the open calls of its connection. */
  openSlot = 0;
  /** Its ticket on the link that this member last forwarded it on, and its place in the order of that link's calls. */
  linkTicket = 0;
  linkSequence = 0;
  /** Until then, a copy of this send that was left on a lost link could still be stored. */
  mayLandUntilMs = 0;
  /** A send has this from the master that has last admitted it. */
  turn: Turn | undefined = undefined;
  /** The host sets it when the call begins to run. */
  access!: Access;
  readonly #host: CallHost;
  /** Credit for the messages that it has read. The answer takes its own. */
  #creditBytes = 0;

  constructor(
    host: CallHost,
    connection: ClientConnection,
    request: CallRequest,
    { deadlineMs, peer }: { deadlineMs: number; peer?: ForwardingPeer },
  ) {
    const { bytes, operation } = request;
    super(WRITES.has(operation.type) ? SEND : CONTROL, bytes, connection.id, deadlineMs);
    if (operation.type === 'send') this.count = operation.queueIds.length;
    this.#host = host;
    this.connection = connection;
    this.request = request;
    this.peer = peer;
  }

  /** Its caller has cancelled it or has gone. */
  get isAbandoned(): boolean {
    if (this.isUnwanted || this.peer?.isClosed) return true;
    return this.connection.isClosed && !this.request.outlivesConnection;
  }

  isWanted(nowMs: number): boolean {
    return nowMs < this.deadline && !this.isAbandoned;
  }

  start(): void {
    if (this.callClass !== SEND && READS.has(this.request.operation.type)) this.run();
    else this.#host.scheduler.submit(this);
  }

  answer(answer: Answer, isRelayed?: boolean): void {
    this.#host.answer(this, answer, isRelayed);
    this.releaseCredit();
  }

  /** `answer` does this too. It is for a call that waits, or goes to another master instead. */
  releaseCredit(): void {
    const bytes = this.#creditBytes;
    this.#creditBytes = 0;
    if (bytes > 0) this.connection.credit.release(bytes);
  }

  run(): void {
    this.#host.run(this);
  }

  refuse({ message }: Refusal): void {
    this.answer(new Overload(message).failure);
  }

  expire(): void {
    this.answer(GIVEN_UP);
  }

  async read<Value>(kind: ReadKind, work: () => Promise<Value>): Promise<Value> {
    const { connection, request } = this;
    const turn = connection.credit.beginRead('Lookup');
    try {
      if (turn) await turn;
      const read = new ScheduledRead(this.#host.scheduler, kind, this);
      return await read.perform(work, request.outlivesConnection ? undefined : connection);
    } finally {
      connection.credit.endRead('Lookup');
    }
  }

  async deliver<Value extends Delivery | LocatedPull>(
    kind: ReadKind,
    work: (admit: Admit) => Promise<Value>,
  ): Promise<Value> {
    const { credit } = this.connection;
    for (;;) {
      const turn = credit.beginRead(kind);
      try {
        if (turn) await turn;
        let outcome = await this.#tryToDeliver(kind, work, 0);
        if (typeof outcome === 'number' && (await credit.takeLarge(outcome)))
          outcome = await this.#tryToDeliver(kind, work, outcome);
        if (typeof outcome !== 'number') return outcome;
      } finally {
        credit.endRead(kind);
      }
    }
  }

  async metered(work: () => Promise<number>): Promise<void> {
    const permit = await this.#host.admission.beginRead(this);
    let bytes = 0;
    try {
      bytes = await work();
    } finally {
      permit.end(bytes);
    }
  }

  /** Resolves to the size of the first message if there was no credit for it. */
  async #tryToDeliver<Value>(
    kind: ReadKind,
    work: (admit: Admit) => Promise<Value>,
    prepaidBytes: number,
  ): Promise<Value | number> {
    const { connection } = this;
    const { credit } = connection;
    const read = new ScheduledRead(this.#host.scheduler, kind, this);
    let refusedBytes = 0;
    let permit: ReadPermit;
    const admit = (bytes: number): boolean => {
      if (read.readBytes >= permit.maxBytes) return false;
      const isPrepaid = read.readBytes + bytes <= prepaidBytes;
      if (!isPrepaid && !credit.take(bytes)) {
        refusedBytes = bytes;
        return false;
      }
      if (!isPrepaid) this.#creditBytes += bytes;
      read.readBytes += bytes;
      return true;
    };
    const begin = (): Promise<Value> => {
      if (this.isAbandoned) throw new ConnectionClosedError();
      return credit.pool.nextTurnIfSpent()?.then(begin) ?? work(admit);
    };
    this.#creditBytes += prepaidBytes;
    const asked = this.#host.admission.beginRead(this);
    permit = asked instanceof Promise ? await asked : asked;
    let value;
    try {
      value = await read.perform(begin, connection);
    } finally {
      permit.end(read.readBytes);
    }
    if (read.readBytes > 0 || refusedBytes === 0) return value;
    this.releaseCredit();
    return refusedBytes;
  }
}
