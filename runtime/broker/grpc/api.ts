import type { FilterExpression, Resource, Status } from '../../rocketmq/wire.ts';
import { Refusal, toFailure } from '../model/failure.ts';
import type { Failure } from '../model/failure.ts';
import type { Filter } from '../model/shard-state.ts';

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
  const { cause, message, isOverload } = toFailure(error);
  // SDKs back off on this one.
  return { code: isOverload ? 'TOO_MANY_REQUESTS' : CODES[cause], message };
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

export function toFilter({ type, expression }: FilterExpression = {}): Filter {
  return { language: type === 'SQL' ? 'Sql' : 'Tag', expression: expression || '*' };
}
