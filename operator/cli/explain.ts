import { UserError } from '../platform/errors.ts';
import { duration } from '../tuning/figures.ts';
import { withBusyCode } from './busy-code.ts';
import { drawExplanation } from './explanation-text.ts';
import { inspect } from './inspect.ts';
import { explainAt, explainSince } from './look-back.ts';
import { Members } from './members.ts';
import { readMomentMs } from './moments.ts';
import { show, titleOf } from './output.ts';
import type { ReadOptions } from './resources.ts';

export interface ExplainOptions extends ReadOptions {
  readonly at?: string;
  readonly since?: string;
}

export async function explain(name: string, options: ExplainOptions): Promise<void> {
  const nowMs = Date.now();
  const atMs = options.at === undefined ? undefined : readMomentMs('--at', options.at, nowMs);
  const sinceMs = options.since === undefined ? undefined : readMomentMs('--since', options.since, nowMs);
  if (sinceMs !== undefined && sinceMs >= (atMs ?? nowMs))
    throw new UserError(`--since must be earlier than ${atMs === undefined ? 'now' : '--at'}`);
  const members = await Members.find(name, options);
  if (sinceMs !== undefined) return explainSince(members, sinceMs, atMs ?? nowMs, options);
  if (atMs !== undefined) return explainAt(members, atMs, options);
  const { tuning } = members.status;
  show(options, { ...(await withBusyCode(members, await inspect(members))), tuning }, (found) =>
    [
      `${titleOf(members.resource)}, over the last ${duration(found.windowMs)}`,
      drawExplanation(found, tuning, members.tuningMode, Date.now()),
    ].join('\n\n'),
  );
}
