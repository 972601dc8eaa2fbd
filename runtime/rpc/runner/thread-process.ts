// A thread shares its process with the whole pod. These functions let a program that expects a process of its own run.
import { statSync } from 'node:fs';
import { constants } from 'node:os';
import { resolve } from 'node:path';
import { askToChangeDirectory } from '../../io/working-directory.ts';

/** A shell reports a process that a signal has ended with this code plus the signal's number. */
const SIGNAL_EXIT_BASE = 128;

/** `startDirectory` is the pod's own, so that a relative `chdir` leads every worker to the same place. */
export function actAsProcess(startDirectory: string): void {
  let directory = startDirectory;
  process.chdir = (path) => {
    const target = resolve(directory, path);
    if (!statSync(target).isDirectory()) throw new Error(`cannot change to ${target}, which is not a folder`);
    askToChangeDirectory((directory = target));
  };

  // NestJS sends itself the signal again after its shutdown hooks, which would end the pod.
  const kill = process.kill.bind(process);
  process.kill = (pid, signal = 'SIGTERM') => {
    if (pid !== process.pid || signal === 0) return kill(pid, signal);
    const name = signal as NodeJS.Signals;
    if (signal !== 'SIGKILL' && process.listenerCount(name) > 0) setImmediate(() => process.emit(name, name));
    else process.exit(SIGNAL_EXIT_BASE + (typeof signal === 'number' ? signal : constants.signals[name]));
    return true;
  };
}
