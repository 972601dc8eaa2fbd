// Runs scripts in a network namespace of their own, for peers that listen on every address.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';

/** Yields each line of JSON as the script prints it. */
export async function* linesOnLoopback(script: string, ...args: string[]) {
  const command = ['ip link set lo up && exec "$@"', '-', process.execPath, script, ...args];
  const child = spawn('unshare', ['--net', 'sh', '-c', ...command], { stdio: ['ignore', 'pipe', 'inherit'] });
  const closed = once(child, 'close');
  for await (const line of createInterface({ input: child.stdout })) yield JSON.parse(line);
  const [code, signal] = await closed;
  if (code !== 0) throw new Error(`${script} ended with ${code ?? signal}`);
}

/** For a script that prints one line of JSON. */
export async function runOnLoopback(script: string, ...args: string[]) {
  return (await Array.fromAsync(linesOnLoopback(script, ...args)))[0];
}
