// Node only blanks out types. These hooks add the rest of what tsc does: enums, decorators, `paths` and its own way of
// finding files.
import { readFileSync, statSync } from 'node:fs';
import {
  findPackageJSON,
  type LoadHookSync,
  registerHooks,
  type ResolveFnOutput,
  type ResolveHookSync,
  setSourceMapsSupport,
} from 'node:module';
import { basename } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { listCandidates } from './candidates.ts';
import { compile, type Format } from './compile.ts';
import { isErasable } from './erasable.ts';
import { findProject } from './project.ts';

const TYPESCRIPT = /\.([cm]?ts|tsx)(\?|$)/;
/** This decoder drops a byte order mark. */
const UTF8 = new TextDecoder();

export function isTypeScript(url: string | undefined): url is string {
  return url?.startsWith('file:') === true && TYPESCRIPT.test(url) && !url.includes('/node_modules/');
}

/** Loads TypeScript from now on. Each tsconfig.json that matters is added to `files`. */
export function loadTypeScript(files: Set<string>): void {
  setSourceMapsSupport(true);
  registerHooks({
    resolve,
    load(url, context, next) {
      if (!isTypeScript(url)) return next(url, context);
      const { configPath } = findProject(fileURLToPath(url));
      if (configPath) files.add(configPath);
      return load(url, context, next);
    },
  });
}

const resolve: ResolveHookSync = (specifier, context, next) => {
  const { parentURL, conditions } = context;
  if (!isTypeScript(parentURL)) return next(specifier, context);
  const importer = fileURLToPath(parentURL);
  const project = findProject(importer);
  const file = listCandidates(specifier, importer, project).find(isFile);
  const resolveTo = (path: string | undefined): ResolveFnOutput => {
    if (conditions.includes('require')) return next(path ?? specifier, context);
    const resolved = next(path ? pathToFileURL(path).href : specifier, context);
    return resolved.format === 'json' ? { ...resolved, importAttributes: { type: 'json' } } : resolved;
  };
  // With `baseUrl`, a package's settings, such as pm2.json or newrelic.js, must not take the package's place.
  const isDoubtful = file !== undefined && !specifier.startsWith('.') && !TYPESCRIPT.test(file);
  try {
    return resolveTo(isDoubtful ? undefined : file);
  } catch (error) {
    if (isDoubtful) return resolveTo(file);
    if (project.fault) (error as Error).message += `, and ${project.fault}`;
    throw error;
  }
};

const load: LoadHookSync = (url, context, next) => {
  const path = fileURLToPath(url);
  const project = findProject(path);
  const source = UTF8.decode(readFileSync(path));
  const declared = findFormat(url, path);
  if (!path.endsWith('.tsx') && isErasable(source, project, declared)) return next(url, context);
  if (project.fault) throw new Error(project.fault);
  return { ...compile(path, source, project.options ?? {}, declared), shortCircuit: true };
};

function isFile(path: string): boolean {
  return statSync(path, { throwIfNoEntry: false })?.isFile() === true;
}

function findFormat(url: string, path: string): Format | undefined {
  if (path.endsWith('.mts')) return 'module';
  if (path.endsWith('.cts')) return 'commonjs';
  const manifest = findPackageJSON(url) ?? '';
  // Node returns the file itself if it is in no package.
  if (basename(manifest) !== 'package.json') return undefined;
  return (JSON.parse(UTF8.decode(readFileSync(manifest))) as { type?: Format }).type;
}
