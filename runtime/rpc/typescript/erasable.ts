import { stripTypeScriptTypes } from 'node:module';
import { type Format, isScript } from './compile.ts';
import type { Project } from './project.ts';

const DECORATOR = /(^|[(,;]|\bexport|\bdefault)\s*@[\w$(]/m;
const NAMED_IMPORTS = /\bimport\s*(?:[\w$]+\s*,\s*)?\{([^}]*)\}/g;
const WORDS = /[\w$]+/g;

/** Tells whether Node can run a file by blanking out its types, which spares a worker the compiler's memory. */
export function isErasable(source: string, { options }: Project, declared: Format | undefined): boolean {
  if ((options && !options.verbatimModuleSyntax) || DECORATOR.test(source)) return false;
  try {
    const code = stripQuietly(source);
    if (declared === 'commonjs' && !isScript(code)) return false;
    return options !== undefined || !importsTypes(code);
  } catch {
    return false;
  }
}

/** Node warns that the function is experimental, though it runs the same code itself with no warning. */
function stripQuietly(source: string): string {
  const emitWarning = Reflect.get(process, 'emitWarning');
  process.emitWarning = () => undefined;
  try {
    return stripTypeScriptTypes(source);
  } finally {
    process.emitWarning = emitWarning;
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
