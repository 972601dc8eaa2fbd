import { Call } from '../../scheduler/call.ts';
import type { CallClass, Refusal } from '../../scheduler/call.ts';
import { failure } from '../model/failure.ts';
import type { Answer, CallRequest, CallType } from '../model/messages.ts';

const SEND: CallClass = { name: 'send', priority: 'Normal', access: 'Write' };
const PULL: CallClass = { name: 'pull', priority: 'Normal', access: 'Read' };
/** Routes, heartbeats and offsets go on while sends fill the byte cap. */
const CONTROL: CallClass = { name: 'control', priority: 'High', access: 'Read' };
const CLASSES: Partial<Record<CallType, CallClass>> = {
  send: SEND,
  retry: SEND,
  reply: SEND,
  pull: PULL,
  pop: PULL,
  findByKey: PULL,
  findByOffset: PULL,
};

export interface Caller {
  readonly threadId: number;
  readonly connection: number;
}

export interface CallHost {
  run(call: BrokerCall): void;
  answer(call: BrokerCall, answer: Answer): void;
}

/** One number for a connection, across IO threads. */
export function callerKey({ threadId, connection }: Caller): number {
  return threadId * 2 ** 32 + connection;
}

export class BrokerCall extends Call implements Caller {
  readonly threadId: number;
  readonly connection: number;
  readonly request: CallRequest;
  readonly #host: CallHost;

  constructor(host: CallHost, threadId: number, request: CallRequest) {
    const { connection, bytes, operation } = request;
    const { type } = operation;
    super(CLASSES[type] ?? CONTROL, bytes, callerKey({ threadId, connection }));
    this.#host = host;
    this.threadId = threadId;
    this.connection = connection;
    this.request = request;
  }

  answer(answer: Answer): void {
    this.#host.answer(this, answer);
  }

  run(): void {
    this.#host.run(this);
  }

  refuse({ message }: Refusal): void {
    this.answer(failure('Unavailable', `[OVERLOAD] ${message}`));
  }

  expire(): void {
    this.answer(failure('Unavailable', 'the call passed its deadline in the queue'));
  }
}
