// A script expects to be its process's entry point. These functions give it that view from inside a worker.
import cluster from 'node:cluster';
import { readFileSync } from 'node:fs';
import { runMain } from 'node:module';
import { ModuleError } from '../workers/describe-error.ts';

const LISTEN_CALL = /\blisten\s*\(|\bserve\s*\(/;
const STOP_SIGNALS = ['SIGTERM', 'SIGINT'] as const;

/**
 * Tells whether a module may start a server. Only such a module is run as the entry point, since a service may keep a
 * command line behind `require.main === module`.
 */
export function mayListen(modulePath: string): boolean {
  try {
    return LISTEN_CALL.test(readFileSync(modulePath, 'utf8'));
  } catch {
    // The import says why the file cannot be read.
    return false;
  }
}

/** Starts the module as the entry point. An import of it then gives its exports. */
export function runAsMain(modulePath: string): void {
  process.argv.splice(1, Infinity, modulePath);
  // Programs that were written for pm2 tell it that they are ready.
  process.send = () => true;
  cluster.fork = () => {
    throw new ModuleError(
      'it calls cluster.fork(); name the file that calls listen(), since Sluice starts the workers',
    );
  };
  runMain(modulePath);
}

/** Runs the application's own shutdown. It returns false if the application has none. */
export function signalStop(): boolean {
  return STOP_SIGNALS.some((signal) => process.emit(signal, signal));
}
