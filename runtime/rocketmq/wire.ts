// The parts of RocketMQ 5's messages that Sluice reads. A field that the sender leaves out is absent.

/** The largest body, with its properties. */
export const MAX_MESSAGE_BYTES = 4 * 1024 * 1024 + 128 * 1024;

export interface Resource {
  readonly name?: string;
  readonly resourceNamespace?: string;
}

/** A Duration or a Timestamp. */
export interface Time {
  readonly seconds?: number;
  readonly nanos?: number;
}

export interface FilterExpression {
  readonly type?: string;
  readonly expression?: string;
}

/** Sluice's broker sets this property on a message whose last try this is, if the try before it got no answer. */
export const SUSPECT_PROPERTY = 'SLUICE_SUSPECT';

export interface ApiMessage {
  readonly topic?: Resource;
  readonly userProperties: Readonly<Record<string, string>>;
  readonly body?: Buffer;
  readonly systemProperties?: {
    readonly tag?: string;
    readonly keys: readonly string[];
    readonly messageId?: string;
    readonly bodyEncoding?: string;
    readonly messageType?: string;
    readonly bornTimestamp?: Time;
    readonly deliveryTimestamp?: Time;
    readonly messageGroup?: string;
    readonly traceContext?: string;
    readonly orphanedTransactionRecoveryDuration?: Time;
  };
}

export interface Status {
  readonly code: string;
  readonly message?: string;
}

const FIRST_TIME_MS = Date.parse('0001-01-01T00:00:00Z');
const LAST_TIME_MS = Date.parse('9999-12-31T23:59:59.999Z');

export function toMs({ seconds = 0, nanos = 0 }: Time = {}): number {
  return seconds * 1000 + Math.floor(nanos / 1e6);
}

/** A producer may give any number as a time. One that a Timestamp cannot have becomes the nearest that it can. */
export function toTime(givenMs: number): Time {
  const ms = Math.floor(Math.min(LAST_TIME_MS, Math.max(FIRST_TIME_MS, givenMs)));
  const seconds = Math.floor(ms / 1000);
  return { seconds, nanos: (ms - seconds * 1000) * 1e6 };
}
