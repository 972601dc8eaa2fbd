import type { Position } from '../../runtime/control/message-commands.ts';
import { UserError } from '../platform/errors.ts';
import { checkPast, parseMomentMs } from './moments.ts';

const TIMES = 'a duration such as 10m, or a time such as 2030-01-31T09:00:00Z';

export function readPosition(option: string, text: string): Position {
  if (text === 'first' || text === 'end') return text === 'first' ? 'First' : 'End';
  return readTimeMs(option, text, `first, end, ${TIMES}`);
}

/** Reads `--since` and `--until`, which both include their moment. */
export function readSpan({ since, until }: { readonly since?: string; readonly until?: string }): {
  fromMs?: number;
  toMs?: number;
} {
  const fromMs = since === undefined ? undefined : readTimeMs('--since', since, TIMES);
  const toMs = until === undefined ? undefined : readTimeMs('--until', until, TIMES);
  checkPast('--since', fromMs ?? 0, Date.now());
  checkPast('--until', toMs ?? 0, Date.now());
  if ((fromMs ?? 0) > (toMs ?? Infinity)) throw new UserError('--until is before --since');
  return { fromMs, toMs };
}

function readTimeMs(option: string, text: string, forms: string): number {
  const atMs = parseMomentMs(text, Date.now());
  if (Number.isNaN(atMs)) throw new UserError(`${option}: write ${forms}`);
  return Math.max(0, atMs);
}
