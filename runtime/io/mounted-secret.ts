import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';

const REFRESH_MS = 2000;

/**
 * These are a Secret's values by key. They are trimmed, because a Secret made with `echo` or from a file ends in a
 * newline that its users do not type.
 */
export type SecretValues = ReadonlyMap<string, string>;

/** Gives `use` the Secret now, and again whenever the kubelet has rewritten it. Only the first failure is fatal. */
export async function followSecret(
  folder: string,
  log: Logger,
  use: (values: SecretValues) => void,
): Promise<void> {
  let values = await readSecret(folder);
  use(values);
  const refresh = async (): Promise<void> => {
    const latest = await readSecret(folder);
    if (!isDeepStrictEqual(latest, values)) use((values = latest));
  };
  const warn = (err: unknown): void => log.warn({ err, folder }, 'cannot use a changed Secret');
  setInterval(() => void refresh().catch(warn), REFRESH_MS).unref();
}

export async function readSecret(folder: string): Promise<SecretValues> {
  const values = new Map<string, string>();
  for (const key of await readdir(folder)) {
    // Names that begin with two dots are the kubelet's own entries.
    if (!key.startsWith('..')) values.set(key, (await readFile(join(folder, key), 'utf8')).trim());
  }
  return values;
}
