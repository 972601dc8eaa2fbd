import type { Address } from '../../control/settings.ts';
import type { ClockReading } from '../../control/wall-clock.ts';
import type { SharedTime } from './clock.ts';
import type { Answer, CallRequest, Reply, Request } from './messages.ts';
import type { TopicSettings } from './shard-state.ts';

/** This table lists a shard's topics, but leaves them out if the asker already has this version. */
export interface TopicTable {
  readonly version: number;
  readonly topics?: readonly (readonly [name: string, TopicSettings])[];
}

/** This lists the parameters and the result of each question that one member asks another. */
interface Questions {
  topics: [{ readonly version: number }, TopicTable];
  /** Passes a single call that has no connection to the master of the shard that is asked. */
  call: [SingleCall, Answer];
  /** A replica and its master compare clocks. Release 0.1 takes this for `topics`, so its answer has neither field. */
  clock: [
    { readonly memberName: string; readonly reading: ClockReading },
    { readonly reading?: ClockReading; readonly shared?: SharedTime },
  ];
}

interface SingleCall extends Pick<CallRequest, 'operation' | 'user' | 'bytes' | 'shard'> {
  /** This counts the members that have passed the call on. Only members of release 0.1 keep the count. */
  readonly relays?: number;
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

/** A batch is what one end of a link sends in one turn. A batch with no messages is a heartbeat. */
export interface Batch<Message> {
  /** This time is on the sender's monotonic clock. */
  readonly sentAtMs: number;
  readonly messages: readonly Message[];
  /** The sender's end of the link goes by this random number. */
  readonly endId?: number;
  /** The sender has given up its links to these ends, so nothing that is still on its way there may be acted on. */
  readonly replaces?: readonly number[];
}

/**
 * A link is one end of a stream of batches, which arrive in order until it closes. Its methods never call its listener.
 */
export interface Link<Out> {
  /** The link has so much unwritten that senders should wait until it has `drained`. */
  readonly isBackedUp: boolean;
  send(batch: Batch<Out>): void;
  close(): void;
}

export interface LinkListener<In> {
  receive(batch: Batch<In>): void;
  drained(): void;
  closed(): void;
}

/**
 * These replies come back on a link. A redirect stands for the answer of a member of release 0.1 that cannot take the
 * call.
 */
export type LinkReply =
  Extract<Reply, { type: 'answer' | 'push' }> | Omit<Extract<Reply, { type: 'redirect' }>, 'master'>;

/** A member serves its peers through this interface. */
export interface PeerHost {
  answerPeer(question: Question): Promise<AnswerTo>;
  acceptLink(link: Link<LinkReply>): LinkListener<Request>;
}

/** This reaches the other members of the cluster, in this shard or in another. */
export interface Peers {
  /** Asks one question, and rejects with a PeerError if it gets no answer. */
  ask<Type extends QuestionType>(
    address: Address,
    question: Question<Type> & { readonly type: Type },
    timeoutMs: number,
  ): Promise<AnswerTo<Type>>;
  /** Opens a link on which to forward calls. A link that cannot be opened closes, or stays silent. */
  link(address: Address, listener: LinkListener<LinkReply>): Link<Request>;
}
