import { type Logger, pino } from 'pino';
import { writeOut } from './standard-output.ts';

/** Each thread writes to standard output itself. */
export function createLogger(member: string, thread: string): Logger {
  return pino({ base: { member, thread } }, { write: writeOut });
}

/** Returns a function that logs at most once a second, for warnings that clients can cause any number of times. */
export function warnRarely(log: Logger, message: string): (cause: string) => void {
  let warnedAt = -Infinity;
  return (cause) => {
    if (performance.now() - warnedAt < 1000) return;
    warnedAt = performance.now();
    log.warn({ cause }, message);
  };
}
