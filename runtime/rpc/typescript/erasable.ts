import { stripTypeScriptTypes } from 'node:module';
import type { Project } from './project.ts';

const DECORATOR = /(^|[(,;]|\bexport|\bdefault)\s*@[\w$(]/m;
const NAMED_IMPORTS = /\bimport\s*(?:[\w$]+\s*,\s*)?\{([^}]*)\}/g;
const WORDS = /[\w$]+/g;

/** Tells whether Node can run a file by blanking out its types, which spares a worker the compiler's memory. */
export function isErasable(source: string, { options }: Project): boolean {
  if ((options && !options.verbatimModuleSyntax) || DECORATOR.test(source)) return false;
  try {
    const code = stripTypeScriptTypes(source);
    return options !== undefined || !importsTypes(code);
  } catch {
    return false;
  }
}

/** A name that is imported and that the remaining code never uses was a type, which no module exports. */
function importsTypes(code: string): boolean {
  const used = new Set(code.replaceAll(NAMED_IMPORTS, '').match(WORDS));
  return code
    .matchAll(NAMED_IMPORTS)
    .flatMap(([, list]) => list!.split(','))
    .flatMap((binding) => binding.match(WORDS)?.slice(-1) ?? [])
    .some((name) => !used.has(name));
}
