import { readFileSync } from 'node:fs';
import { registerHooks } from 'node:module';
import { fileURLToPath } from 'node:url';

/** A module that has no packages of its own, such as an inline one, gets the runtime's copies of these. */
const LENT_PACKAGES = /^(sluice-operator|zod|@opentelemetry\/api|@prometheus-io\/client)(\/|$)/;
const RUNTIME = new URL('../../', import.meta.url).href;
const MAX_FILES = 2000;

export interface Imports {
  /** This set of the user's own files grows as they are imported. */
  readonly files: Set<string>;
  /**
   * This file was imported last, and may be the user's or a package's. After a syntax error, it is the file at fault.
   */
  latest: string;
}

/** `onResolved` hears of each import of a file, before that file is loaded. */
export function trackImports(
  modulePath: string,
  onResolved: (specifier: string, url: string) => void,
): Imports {
  const imports = { files: new Set([modulePath]), latest: modulePath };
  const note = (url: string | undefined): void => {
    if (!url?.startsWith('file:')) return;
    imports.latest = fileURLToPath(url);
    if (isOwn(url) && imports.files.size < MAX_FILES) imports.files.add(imports.latest);
  };
  registerHooks({
    resolve(specifier, context, next) {
      try {
        const resolved = next(specifier, context);
        onResolved(specifier, resolved.url);
        note(resolved.url);
        return resolved;
      } catch (error) {
        // Passing `next` another parentURL would serve `import`, but not `require`.
        if (LENT_PACKAGES.test(specifier) && context.parentURL !== import.meta.url)
          return { url: import.meta.resolve(specifier), shortCircuit: true };
        // A missing file is noted too, because it may be written next.
        note((error as { url?: string }).url);
        if (isOwn(context.parentURL)) addPlace(error as Error, specifier, context.parentURL);
        throw error;
      }
    },
  });
  return imports;
}

function isOwn(url: string | undefined): url is string {
  return url?.startsWith('file:') === true && !url.startsWith(RUNTIME) && !url.includes('/node_modules/');
}

/**
 * Node names the file that has a failed import, but not the line. This adds the line to the stack, where a SyntaxError
 * has its own.
 */
function addPlace(error: Error, specifier: string, parentUrl: string): void {
  try {
    const line = readFileSync(new URL(parentUrl), 'utf8')
      .split('\n')
      .findIndex((text) => text.includes(`'${specifier}'`) || text.includes(`"${specifier}"`));
    if (line >= 0) error.stack = `${parentUrl}:${line + 1}\n${error.stack}`;
  } catch {
    // The importer need not be a file that exists, as with createRequire.
  }
}
