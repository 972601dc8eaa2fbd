import { execFile } from 'node:child_process';
import { promisify } from 'node:util';

/** Runs a script in a network namespace of its own, for peers that listen on every address. It prints JSON. */
export async function runOnLoopback(script: string, ...args: string[]) {
  const command = ['ip link set lo up && exec "$@"', '-', process.execPath, script, ...args];
  const { stdout } = await promisify(execFile)('unshare', ['--net', 'sh', '-c', ...command]);
  return JSON.parse(stdout);
}
