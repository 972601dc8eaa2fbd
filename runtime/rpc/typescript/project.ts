import { createRequire } from 'node:module';
import { dirname } from 'node:path';
import type * as GetTsconfig from 'get-tsconfig';
import { getOrInsert } from '../../control/maps.ts';

export type CompilerOptions = GetTsconfig.TsConfigJson.CompilerOptions;

/** A project is what the nearest tsconfig.json says of a file. */
export interface Project {
  readonly configPath?: string;
  readonly options?: CompilerOptions;
  /** Returns the places that `paths` and `baseUrl` give for a specifier. */
  readonly matchPaths?: GetTsconfig.PathsMatcher | null;
  /** This says why the file cannot be read. It matters only to code that Node cannot run without it. */
  readonly fault?: string;
}

const require = createRequire(import.meta.url);
const byFolder = new Map<string, Project>();
const byConfigPath = new Map<string, Project>();

export function findProject(file: string): Project {
  return getOrInsert(byFolder, dirname(file), () => {
    const library = require('get-tsconfig') as typeof GetTsconfig;
    const configPath = library.findTsconfig(dirname(file));
    return configPath ? getOrInsert(byConfigPath, configPath, () => readProject(configPath, library)) : {};
  });
}

function readProject(configPath: string, { parseTsconfig, createPathsMatcher }: typeof GetTsconfig): Project {
  try {
    const config = parseTsconfig(configPath);
    const matchPaths = createPathsMatcher({ path: configPath, config });
    return { configPath, options: config.compilerOptions ?? {}, matchPaths };
  } catch (error) {
    return { configPath, fault: `${configPath} cannot be used: ${(error as Error).message}` };
  }
}
