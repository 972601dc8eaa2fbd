// RocketMQ's API has no field for why a consumer has failed, so Sluice's own subscribers say it in a header.
import type { IncomingHttpHeaders } from 'node:http2';
import { TryFailure, boundError } from '../control/dead-letters.ts';

const HEADER = 'sluice-failure-bin';

export function writeFailureHeader({ reason, error }: TryFailure): Record<string, string> {
  return { [HEADER]: Buffer.from(`${reason} ${boundError(error ?? '')}`).toString('base64') };
}

export function readFailureHeader({ [HEADER]: value }: IncomingHttpHeaders): TryFailure | undefined {
  if (typeof value !== 'string') return undefined;
  const [, reason, error] = /^(\w+) (.*)$/s.exec(Buffer.from(value, 'base64').toString()) ?? [];
  return TryFailure.safeParse({ reason, error: error ? boundError(error) : undefined }).data;
}
