import { close, open } from 'node:inspector';
import { setTimeout } from 'node:timers/promises';
import type { Logger } from 'pino';
import { isFree } from '../../control/free-port.ts';

const LOOPBACK = '127.0.0.1';
const RETRY_MS = 100;
const WARN_AFTER_TRIES = 10;

/** Lets a debugger attach to this worker. After a reload, the worker that it replaces still has the port for a while. */
export async function openDebugger(port: number, log: Logger): Promise<void> {
  for (let tries = 1; !(await isFree(port, LOOPBACK)); tries++) {
    if (tries === WARN_AFTER_TRIES) log.warn({ port }, "the debugger's port is in use; waiting for it");
    await setTimeout(RETRY_MS, undefined, { ref: false });
  }
  open(port, LOOPBACK);
  // Node would otherwise wait for the debugger to leave.
  process.on('exit', close);
}
