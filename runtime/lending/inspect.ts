// Looks at an application's image from inside, as the user that the pod runs as.
import { spawnSync } from 'node:child_process';
import { accessSync, constants, existsSync, statSync } from 'node:fs';
import { delimiter, dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { IMAGE_ROOT, POD_SCRIPT } from '../control/lent-runtime.ts';
import type { Image } from './choice.ts';

const PROBE = fileURLToPath(new URL('probe.js', import.meta.url));
const PROBE_LIMIT_MS = 60_000;
/** Distroless images have Node here, and name it only in their ENTRYPOINT. */
const DISTROLESS_BIN = '/nodejs/bin';

export function inspectImage(modulePath: string): Image {
  // An application in /app could have a file of the first name, but hardly of both.
  const marks = [POD_SCRIPT, 'dist/operator/cli/bin.js'];
  return {
    hasRuntime: marks.every((path) => existsSync(join(IMAGE_ROOT, path))),
    node: findNode(),
    forbidden: findForbidden(resolve(modulePath), constants.R_OK),
  };
}

function findNode(): Image['node'] {
  const folders = [...(process.env.PATH?.split(delimiter) ?? []), DISTROLESS_BIN];
  for (const path of folders.map((folder) => resolve(folder, 'node'))) {
    const run = (argument: string): string | undefined => {
      const { status, stdout } = spawnSync(path, [argument], { encoding: 'utf8', timeout: PROBE_LIMIT_MS });
      return status === 0 ? stdout.trim() : undefined;
    };
    const version = run('--version');
    if (version) return { path, version, canRunRuntime: run(PROBE) !== undefined };
  }
  return undefined;
}

/** Node would report a module behind a closed folder as missing. */
function findForbidden(path: string, mode: number): Image['forbidden'] {
  const above = path === dirname(path) ? undefined : findForbidden(dirname(path), constants.X_OK);
  if (above) return above;
  try {
    accessSync(path, mode);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'EACCES') return { path, owner: statSync(path).uid };
  }
  return undefined;
}
