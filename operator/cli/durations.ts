import { Duration, parseDurationMs } from '../../runtime/control/duration.ts';
import { UserError } from '../platform/errors.ts';

export function readDurationMs(option: string, text: string): number {
  const ms = Duration.safeParse(text).success ? parseDurationMs(text) : 0;
  if (ms === 0) throw new UserError(`${option}: write a duration with its unit, such as 500ms or 2s`);
  return ms;
}
