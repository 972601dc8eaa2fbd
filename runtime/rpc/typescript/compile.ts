import { createRequire } from 'node:module';
import { pathToFileURL } from 'node:url';
import { compileFunction } from 'node:vm';
import type * as TypeScript from 'typescript';
import type { CompilerOptions } from './project.ts';

export type Format = 'module' | 'commonjs';

/** With these, tsc writes CommonJS unless the file's package has `"type": "module"`. */
const COMMONJS_SETTINGS = /^(commonjs|node\w+)$/i;
const TARGETS_WITHOUT_FIELDS = /^es(3|5|6|201\d|202[01])$/i;

const require = createRequire(import.meta.url);

/** Compiles one file as tsc would. `declared` is the format that its extension or its package.json gives it. */
export function compile(
  path: string,
  source: string,
  options: CompilerOptions,
  declared: Format | undefined,
): { source: string; format: Format } {
  if (declared) return { source: transpile(path, source, options, declared), format: declared };
  const wanted = COMMONJS_SETTINGS.test(options.module ?? '') ? 'commonjs' : 'module';
  const output = transpile(path, source, options, wanted);
  if (isScript(output)) return { source: output, format: 'commonjs' };
  // Code with a top-level await or `import.meta` can only be a module, whatever its tsconfig.json says.
  return {
    source: wanted === 'module' ? output : transpile(path, source, options, 'module'),
    format: 'module',
  };
}

export function isScript(code: string): boolean {
  try {
    compileFunction(code);
    return true;
  } catch {
    return false;
  }
}

function transpile(path: string, source: string, options: CompilerOptions, format: Format): string {
  // The compiler takes tens of megabytes, so it is loaded only for a file that needs it.
  const ts = require('typescript') as typeof TypeScript;
  const { outputText, sourceMapText, diagnostics } = ts.transpileModule(source, {
    // The format is decided already, and the extension must not decide it again.
    fileName: path.replace(/\.[cm]ts$/, '.ts'),
    compilerOptions: ts.convertCompilerOptionsFromJson(chooseOptions(options, format), '').options,
    reportDiagnostics: true,
  });
  const { file, start, messageText } = diagnostics?.find((it) => it.file) ?? {};
  if (file) {
    const error = new SyntaxError(ts.flattenDiagnosticMessageText(messageText, ' '));
    error.stack = `${path}:${file.getLineAndCharacterOfPosition(start!).line + 1}\nSyntaxError: ${error.message}`;
    throw error;
  }
  const map = { ...(JSON.parse(sourceMapText!) as object), sources: [pathToFileURL(path).href] };
  const mapUrl = `data:application/json;base64,${Buffer.from(JSON.stringify(map)).toString('base64')}`;
  return outputText.replace(/(?<=\/\/# sourceMappingURL=).*$/, mapUrl);
}

/** Keeps the options that say what the code means, and drops those that say where a build goes. */
function chooseOptions(options: CompilerOptions, format: Format): object {
  const { target = '', module = '', jsx, allowSyntheticDefaultImports } = options;
  const asCommonJs = /^node/i.test(module) ? 'nodenext' : 'commonjs';
  return {
    // A later target would leave decorators as they are, and Node cannot run those.
    target: 'es2024',
    module: format === 'module' ? 'esnext' : asCommonJs,
    sourceMap: true,
    useDefineForClassFields: options.useDefineForClassFields ?? !TARGETS_WITHOUT_FIELDS.test(target),
    // It was off by default before TypeScript 6. Projects that count on that, as Nest's do, set the other option.
    esModuleInterop: options.esModuleInterop ?? !allowSyntheticDefaultImports,
    experimentalDecorators: options.experimentalDecorators,
    emitDecoratorMetadata: options.emitDecoratorMetadata,
    strictNullChecks: options.strictNullChecks,
    verbatimModuleSyntax: options.verbatimModuleSyntax,
    jsx: jsx === 'react' ? jsx : 'react-jsx',
    jsxFactory: options.jsxFactory,
    jsxFragmentFactory: options.jsxFragmentFactory,
    jsxImportSource: options.jsxImportSource,
  };
}
