import { createRequire } from 'node:module';
import { compileFunction } from 'node:vm';
import type * as Swc from '@swc/wasm';
import type { CompilerOptions } from './project.ts';

export type Format = 'module' | 'commonjs';

const require = createRequire(import.meta.url);
/** With these, tsc writes CommonJS unless the file's package has `"type": "module"`. */
const COMMONJS_SETTINGS = /^(commonjs|node\w+)$/i;
const SWC_ERROR = /^\s*[x×] (?<message>.*)\n\s*\S+\[.*:(?<line>\d+):\d+\]$/m;

/** Compiles one file as tsc would. `declared` is the format that its extension or its package.json gives it. */
export function compile(
  path: string,
  source: string,
  options: CompilerOptions,
  declared: Format | undefined,
): { source: string; format: Format } {
  if (declared) return { source: transform(path, source, options, declared), format: declared };
  const wanted = COMMONJS_SETTINGS.test(options.module ?? '') ? 'commonjs' : 'module';
  const output = transform(path, source, options, wanted);
  if (isScript(output)) return { source: output, format: 'commonjs' };
  // Code with a top-level await can only be a module, whatever its tsconfig.json says.
  return {
    source: wanted === 'module' ? output : transform(path, source, options, 'module'),
    format: 'module',
  };
}

function isScript(code: string): boolean {
  try {
    compileFunction(code);
    return true;
  } catch {
    return false;
  }
}

function transform(path: string, source: string, options: CompilerOptions, format: Format): string {
  const { transformSync } = require('@swc/wasm') as typeof Swc;
  try {
    return transformSync(source, toSwcOptions(path, options, format)).code;
  } catch (report) {
    const { message = String(report), line = '1' } = SWC_ERROR.exec(String(report))?.groups ?? {};
    const error = new SyntaxError(message);
    error.stack = `${path}:${line}\nSyntaxError: ${message}`;
    throw error;
  }
}

function toSwcOptions(filename: string, options: CompilerOptions, format: Format): Swc.Options {
  const { experimentalDecorators: isLegacy = false, jsx, jsxFactory, jsxFragmentFactory } = options;
  const transform = {
    legacyDecorator: isLegacy,
    decoratorMetadata: isLegacy && options.emitDecoratorMetadata,
    decoratorVersion: isLegacy ? undefined : '2023-11',
    // A target from ES2022 on has already implied this option, so any other target turns it off.
    useDefineForClassFields: options.useDefineForClassFields ?? options.target === undefined,
    verbatimModuleSyntax: options.verbatimModuleSyntax,
    react:
      jsx === 'react'
        ? { runtime: 'classic' as const, pragma: jsxFactory, pragmaFrag: jsxFragmentFactory }
        : { runtime: 'automatic' as const, importSource: options.jsxImportSource },
  };
  return {
    filename,
    swcrc: false,
    sourceMaps: 'inline',
    inlineSourcesContent: false,
    module:
      format === 'module'
        ? { type: 'nodenext' }
        : { type: 'commonjs', exportInteropAnnotation: true, ignoreDynamic: true },
    jsc: {
      parser: { syntax: 'typescript', tsx: filename.endsWith('.tsx'), decorators: true },
      // The package's types lack the newest target.
      target: 'esnext' as Swc.JscTarget,
      keepClassNames: true,
      experimental: { keepImportAssertions: true },
      transform,
    },
  };
}
