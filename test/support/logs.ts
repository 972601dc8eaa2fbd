import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { CLI } from './dev.ts';

export interface LogItem extends Record<string, unknown> {
  member: string;
  msg: string;
}

/** Parses the whole lines of `sluice logs -o json`. */
export function logItems(stdout: string): LogItem[] {
  return stdout
    .split('\n')
    .slice(0, -1)
    .map((line) => JSON.parse(line));
}

/** Runs `sluice logs -o json` until it is disposed. */
export function followLogs(args: string[]) {
  const child = spawn(process.execPath, [CLI, 'logs', ...args, '-o', 'json']);
  const exited = once(child, 'close').then(([code]) => code as number | null);
  let [stdout, stderr] = ['', ''];
  child.stdout.setEncoding('utf8').on('data', (text: string) => (stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text: string) => (stderr += text));
  return {
    exited,
    items: () => logItems(stdout),
    messages: () => logItems(stdout).map(({ msg }) => msg),
    notices: () => stderr,
    /** Closes the pipe, as `head` does. */
    stopReading: () => child.stdout.destroy(),
    async [Symbol.asyncDispose]() {
      child.kill();
      await exited;
    },
  };
}
