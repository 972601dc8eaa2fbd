export interface Failure {
  readonly type: 'failure';
  /** Of these causes, only `Unavailable` may pass by itself. */
  readonly cause:
    | 'Unavailable'
    | 'NoTopic'
    | 'NoGroup'
    | 'NotFound'
    | 'Offline'
    | 'Invalid'
    | 'IllegalMessage'
    | 'Forbidden'
    | 'BadFilter'
    | 'StaleReceipt'
    | 'Unsupported'
    | 'Internal';
  readonly message: string;
  /** This member may be cut off from the rest, so the client does best to connect again. */
  readonly isCutOff?: boolean;
  /** A limit on load was met, and the call has done nothing. */
  readonly isOverload?: boolean;
  /** The call was dropped while it waited, since it was cancelled or had passed its deadline. */
  readonly isGivenUp?: boolean;
}

export function failure(cause: Failure['cause'], message: string): Failure {
  return { type: 'failure', cause, message };
}

/** Code that serves a call throws this to answer the call with a failure. */
export class Refusal extends Error {
  override readonly name = 'Refusal';
  readonly failure: Failure;

  constructor(cause: Failure['cause'], message: string, isCutOff?: boolean) {
    super(message);
    this.failure = { ...failure(cause, message), isCutOff };
  }

  /** Turns a failed answer back into an error, with all its fields. */
  static of(answer: Failure): Refusal {
    return Object.assign(new Refusal(answer.cause, answer.message), { failure: answer });
  }
}

/** An overload's message begins as RocketMQ's own does, because users search their logs for those words. */
export class Overload extends Refusal {
  override readonly failure: Failure;

  constructor(cause: string) {
    super('Unavailable', `[OVERLOAD] ${cause}`);
    this.failure = { ...failure('Unavailable', this.message), isOverload: true };
  }
}

export function toFailure(error: unknown): Failure {
  return error instanceof Refusal ? error.failure : failure('Internal', (error as Error).message);
}

export function unsupported(feature: string): Refusal {
  return new Refusal('Unsupported', `this broker does not support ${feature}`);
}

export function staleReceipt(): Refusal {
  return new Refusal('StaleReceipt', 'the message has been delivered again or settled since this receipt');
}
