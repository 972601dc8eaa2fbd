import type { CallOptions } from '../client/types.ts';
import type { Caller, Message, PublishOptions } from '../service/index.ts';

export interface TestCallOptions extends Omit<CallOptions, 'deadline'> {
  /** Left out, the caller has the address 127.0.0.1 and no name. */
  readonly caller?: Partial<Caller>;
}

/** Left out, the topic is the one that the method subscribes to, and the attempt is the first. */
export type TestMessageOptions = Partial<Omit<Message, 'body'>>;

export interface RecordedPublication extends PublishOptions {
  readonly id: string;
  readonly topic: string;
  /** This is what a subscribed method would get as its params. */
  readonly value: unknown;
}

export interface LogLine {
  readonly level: string;
  readonly msg?: string;
  readonly [field: string]: unknown;
}

export interface TestOptions {
  /** This is called before each publication is recorded. If it throws, so does `publish`. */
  readonly onPublish?: (publication: RecordedPublication) => unknown;
}
