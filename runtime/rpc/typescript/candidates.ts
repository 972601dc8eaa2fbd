import { isBuiltin } from 'node:module';
import { dirname, resolve } from 'node:path';
import type { Project } from './project.ts';

const RELATIVE = /^\.\.?(\/|$)/;
const ENDINGS = ['.ts', '.tsx', '.js', '.json', '/index.ts', '/index.tsx', '/index.js'];

/** Lists the files that tsc would try for an import, the likeliest first. Packages are left to Node. */
export function listCandidates(specifier: string, importer: string, { matchPaths }: Project): string[] {
  if (isBuiltin(specifier)) return [];
  const places = RELATIVE.test(specifier)
    ? [resolve(dirname(importer), specifier)]
    : (matchPaths?.(specifier) ?? []);
  return places
    .filter((place) => !/\.d\.[cm]?ts$/.test(place))
    .flatMap((place) => [
      place,
      place.replace(/\.([cm]?)js$/, '.$1ts'),
      place.replace(/\.jsx?$/, '.tsx'),
      ...ENDINGS.map((ending) => place + ending),
    ]);
}
