// What clients did and saw. The invariants are judged on it once the run is over.
import type { Answer, CallType, Operation } from '../../../runtime/broker/model/messages.ts';
import type { MessageKind } from './mix.ts';

export interface Call<Type extends CallType = CallType> {
  readonly client: string;
  readonly operation: Operation<Type>;
  readonly startMs: number;
  /** When its client would give it up. */
  readonly deadlineMs: number;
  /** It is infinite unless the call succeeded, since a call that failed may take effect at any later time. */
  doneMs: number;
  answer: Answer | undefined;
  /** Whether the network held it up on its way to the member, which cannot know that. */
  wasDelayed: boolean;
}

/** A message as its producer knows it. Its id is in its `flag`, which every copy keeps. */
export interface Sent {
  readonly id: number;
  readonly kind: MessageKind;
  /** Its message group. One producer sends those, each after the one before was acknowledged. */
  readonly key: string | undefined;
  readonly bodyBytes: number;
  /** When a timer is due. For a transaction, when its producer first said to commit it. */
  notBeforeMs: number;
  isAcknowledged: boolean;
  /** Whether it is meant to reach consumers, which a transaction that is rolled back or abandoned is not. */
  isMeant: boolean;
}

/** A message as a consumer was given it. */
export interface Given {
  readonly id: number;
  readonly group: string;
  readonly call: Call<'pop' | 'pull'>;
  readonly topicId: number;
  readonly queueId: number;
  readonly offset: number;
  readonly logOffset: number;
  /** Of a popped message. */
  readonly attempt: number;
  readonly receipt: number;
  /** The calls that settled a popped message, each with the place of its receipt in the call. */
  readonly settlements: { readonly call: Call<'settle'>; readonly index: number }[];
}

export class History {
  readonly calls: Call[] = [];
  readonly sent: Sent[] = [];
  /** In the order of their arrival. */
  readonly given: Given[] = [];
  /** The messages that a consumer has done its work for. */
  readonly finished: Given[] = [];

  callsOf<Type extends CallType>(type: Type) {
    return this.calls.filter(({ operation }) => operation.type === type) as Call<Type>[];
  }
}
