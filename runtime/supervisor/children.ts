import { type ChildProcess, spawn } from 'node:child_process';
import type { Command } from '../io-thread/messages.ts';

/**
 * Runs the worker processes. The main thread starts them, because a process that another thread starts can be left a
 * zombie.
 */
export class Children {
  readonly #running = new Map<number, ChildProcess>();
  readonly #tell: (command: Command) => void;

  constructor(tell: (command: Command) => void) {
    this.#tell = tell;
    process.on('exit', () => this.#running.forEach((child) => child.kill('SIGKILL')));
  }

  spawn(id: number, args: readonly string[]): void {
    const child = spawn(process.execPath, args, { stdio: ['ignore', 'inherit', 'inherit'] });
    const ended = (code: number | null, signal: string | null): void => {
      if (this.#running.delete(id)) this.#tell({ type: 'childExited', id, exit: { code, signal } });
    };
    this.#running.set(id, child.on('exit', ended));
    child.on('error', ({ errno = -1 }: NodeJS.ErrnoException) => ended(errno, null));
  }

  kill(id: number): void {
    this.#running.get(id)?.kill('SIGKILL');
  }
}
