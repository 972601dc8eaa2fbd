import { once } from 'node:events';
import { setTimeout } from 'node:timers/promises';
import { ModuleError } from '../workers/describe-error.ts';
import { LOAD_TIMEOUT_MS } from '../model/limits.ts';
import type { Application } from './application.ts';
import type { Exported } from './exported.ts';
import { serveWithFetch } from './fetch-handler.ts';
import type { ListenTakeover } from './listen.ts';
import { serveWithServer } from './node-server.ts';

/** A module that has something else to serve gets this long to listen, as after connecting to a database. */
const LISTEN_GRACE_MS = 5000;
/** The worker gives its own reason before the pool gives up on it. */
const LISTEN_TIMEOUT_MS = LOAD_TIMEOUT_MS - 2000;
const KINDS =
  'it exports no named function, no service and no application, and it did not call listen(); ' +
  'write each method as `export function name(params) {}`, or name the file that starts the server';

export interface Findings {
  readonly exported: Exported | undefined;
  readonly hasMethods: boolean;
  readonly mayListen: boolean;
}

/** Returns the application that an imported module is, or undefined if the module's functions are to be methods. */
export async function loadApplication(
  takeover: ListenTakeover,
  { exported, hasMethods, mayListen }: Findings,
): Promise<Application | undefined> {
  if (!exported && !hasMethods) await waitForListen(takeover, LISTEN_TIMEOUT_MS - performance.now());
  else if (mayListen) await waitForListen(takeover, LISTEN_GRACE_MS);

  if (!takeover.server && exported) {
    if ('fetch' in exported) return serveWithFetch(exported.fetch);
    takeover.take(await exported.openServer());
  }
  if (takeover.server) return takeover.taken.then(() => serveWithServer(() => takeover.server!));
  if (hasMethods) return undefined;
  const [port] = takeover.otherPorts;
  if (port === undefined) throw new ModuleError(KINDS);
  const wanted = process.env.PORT ? `the variable PORT is ${process.env.PORT}` : 'that is no fixed port';
  throw new ModuleError(`it listens on ${JSON.stringify(port)}, but ${wanted}`);
}

/** The wait also ends once the module has nothing left to do. */
async function waitForListen(takeover: ListenTakeover, limitMs: number): Promise<void> {
  const stop = new AbortController();
  const { signal } = stop;
  await Promise.race([
    takeover.taken,
    once(process, 'beforeExit', { signal }),
    setTimeout(Math.max(0, limitMs), undefined, { signal, ref: false }),
  ]);
  stop.abort();
}
