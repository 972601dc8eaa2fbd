import { createRequire } from 'node:module';
import { dirname, join, resolve } from 'node:path';
import type * as GetTsconfig from 'get-tsconfig';
import { getOrInsert } from '../../control/maps.ts';

export type CompilerOptions = GetTsconfig.TsConfigJson.CompilerOptions;

/** A project is what the nearest tsconfig.json says of a file. */
export interface Project {
  readonly configPath?: string;
  readonly options?: CompilerOptions;
  /** Returns the places that `paths` and `baseUrl` give for a specifier. */
  readonly matchPaths?: GetTsconfig.PathsMatcher | null;
  readonly includes?: (file: string) => unknown;
  /** These are the paths of the configurations that it refers to. */
  readonly references?: readonly string[];
  /** This says why the file cannot be read. It matters only to code that Node cannot run without it. */
  readonly fault?: string;
}

const require = createRequire(import.meta.url);
const byFile = new Map<string, Project>();
const byConfigPath = new Map<string, Project>();

export function findProject(file: string): Project {
  return getOrInsert(byFile, file, () => {
    const library = require('get-tsconfig') as typeof GetTsconfig;
    const read = (path: string): Project => getOrInsert(byConfigPath, path, () => readProject(path, library));
    const configPath = library.findTsconfig(dirname(file));
    const nearest = configPath ? read(configPath) : {};
    if (nearest.includes?.(file)) return nearest;
    // A tsconfig.json may have no files of its own, and only list those that do.
    return nearest.references?.map(read).find(({ includes }) => includes?.(file)) ?? nearest;
  });
}

function readProject(path: string, library: typeof GetTsconfig): Project {
  try {
    const config = library.parseTsconfig(path);
    return {
      configPath: path,
      options: config.compilerOptions ?? {},
      matchPaths: library.createPathsMatcher({ path, config }),
      includes: library.createFilesMatcher({ path, config }, true),
      references: config.references
        ?.map((reference) => resolve(dirname(path), reference.path))
        .map((it) => (it.endsWith('.json') ? it : join(it, 'tsconfig.json'))),
    };
  } catch (error) {
    return { configPath: path, fault: `${path} cannot be used: ${(error as Error).message}` };
  }
}
