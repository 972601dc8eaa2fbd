import { readFileSync } from 'node:fs';
import { fromJSON } from '@grpc/proto-loader';
import type { ServiceDefinition } from '@grpc/proto-loader';
import { Refusal, toFailure } from '../model/failure.ts';
import type { Failure } from '../model/failure.ts';
import type { Filter } from '../model/shard-state.ts';

const descriptor = JSON.parse(readFileSync(new URL('descriptor.json', import.meta.url), 'utf8')) as object;
const SERVICE = fromJSON(descriptor, { longs: Number, enums: String, arrays: true, objects: true })[
  'apache.rocketmq.v2.MessagingService'
] as ServiceDefinition;

/** Each with its name, by its path. */
export const METHODS = new Map(Object.entries(SERVICE).map((entry) => [entry[1].path, entry]));

export function methodNamed(name: string): ServiceDefinition[string] {
  return SERVICE[name]!;
}

/** The parts of Apache's messages that are read here. A field that a client leaves out is absent. */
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

export const OK: Status = { code: 'OK', message: 'OK' };

/** A refusal for which the API has a code of its own. */
export class ApiRefusal extends Error {
  override readonly name = 'ApiRefusal';
  readonly code: string;

  constructor(code: string, message: string) {
    super(message);
    this.code = code;
  }
}

const CODES: Record<Failure['cause'], string> = {
  Unavailable: 'HA_NOT_AVAILABLE',
  NoTopic: 'TOPIC_NOT_FOUND',
  NoGroup: 'CONSUMER_GROUP_NOT_FOUND',
  NotFound: 'NOT_FOUND',
  Offline: 'NOT_FOUND',
  Invalid: 'BAD_REQUEST',
  IllegalMessage: 'BAD_REQUEST',
  Forbidden: 'FORBIDDEN',
  BadFilter: 'ILLEGAL_FILTER_EXPRESSION',
  StaleReceipt: 'INVALID_RECEIPT_HANDLE',
  Unsupported: 'UNSUPPORTED',
  Internal: 'INTERNAL_SERVER_ERROR',
};

export function statusOf(error: unknown): Status {
  if (error instanceof ApiRefusal) return { code: error.code, message: error.message };
  const { cause, message } = toFailure(error);
  // SDKs back off on this one.
  return { code: message.startsWith('[OVERLOAD]') ? 'TOO_MANY_REQUESTS' : CODES[cause], message };
}

export function overallStatus(entries: readonly { status: Status }[]): Status {
  const [first = OK] = entries.map(({ status }) => status);
  return entries.every(({ status }) => status.code === first.code) ? first : { code: 'MULTIPLE_RESULTS' };
}

/** The namespace has no part in it, as in RocketMQ. */
export function nameOf(resource: Resource | undefined, what: string): string {
  if (!resource?.name) throw new Refusal('Invalid', `the request names no ${what}`);
  return resource.name;
}

export function toMs({ seconds = 0, nanos = 0 }: Time = {}): number {
  return seconds * 1000 + Math.floor(nanos / 1e6);
}

export function toTime(ms: number): Time {
  return { seconds: Math.floor(ms / 1000), nanos: Math.floor(ms % 1000) * 1e6 };
}

export function toFilter({ type, expression }: FilterExpression = {}): Filter {
  return { language: type === 'SQL' ? 'Sql' : 'Tag', expression: expression || '*' };
}
