import type { Address } from '../../control/settings.ts';
import type { Answer, CallRequest } from './messages.ts';
import type { TopicSettings } from './shard-state.ts';

/** A shard's topics. They are left out if the asker has this version. */
export interface TopicTable {
  readonly version: number;
  readonly topics?: readonly (readonly [name: string, TopicSettings])[];
}

/** For each question that one member asks another, what it says and what it gets. */
interface Questions {
  topics: [{ readonly version: number }, TopicTable];
  /** A single call with no connection, for the master of the shard that is asked. */
  call: [Pick<CallRequest, 'operation' | 'user' | 'bytes' | 'shard' | 'relays'>, Answer];
}

export type QuestionType = keyof Questions;
export type Question<Type extends QuestionType = QuestionType> = {
  [T in Type]: { readonly type: T } & Questions[T][0];
}[Type];
export type AnswerTo<Type extends QuestionType = QuestionType> = Questions[Type][1];

/** A question got no answer. With `Declined`, the peer said that it cannot give one now. */
export class PeerError extends Error {
  override readonly name = 'PeerError';
  readonly code: 'Unreachable' | 'TimedOut' | 'Declined';

  constructor(code: PeerError['code'], message: string) {
    super(message);
    this.code = code;
  }
}

/** The other members of the cluster, of this shard or of another. */
export interface Peers {
  /** Rejects with a PeerError. */
  ask<Type extends QuestionType>(
    address: Address,
    question: Question<Type> & { readonly type: Type },
    timeoutMs: number,
  ): Promise<AnswerTo<Type>>;
  /** Fails the questions that are open. */
  hangUp(address: Address): void;
}
