import { spawnSync } from 'node:child_process';
import { unescape } from 'node:querystring';
import { fileURLToPath } from 'node:url';
import { inspect } from 'node:util';
import { copyThrown, cut, type ErrorCopy, isErrorCopy, isInstance } from './thrown.ts';

const SYNTAX_CHECK_TIMEOUT_MS = 5000;
/** This matches a file and line, in a frame of a stack or on a line of their own. A folder's name may have brackets. */
const PLACES = /^(?:\s+at (?:async )?(?:.*? \()??)?(?:file:\/\/)?(\/.+?:\d+)(?::\d+)?\)?$/gm;
const RUNTIME = fileURLToPath(new URL('../../', import.meta.url));
/** A status has 2,000 characters, and a long message must leave room for its place and its causes. */
const MAX_LENGTH = { outermost: 1000, inner: 300 };
const MISSING_EXPORT = /does not provide an export named .*\.[cm]?tsx?:\d+\)/;
const MAX_AGGREGATED = 5;

/** This error names a fault in what a module declares. Only its message is shown, with no stack. */
export class ModuleError extends Error {}

/** Describes on one line what was thrown, where and why. The text is for the module's owner, and not for callers. */
export function describeError(error: unknown): string {
  return describeThrown(error, ({ stack }) => findPlace(stack));
}

/** The SyntaxError of an ES module does not say where it is, but Node's own check of the file does. */
export function describeLoadError(error: unknown, suspectFiles: readonly string[]): string {
  if (isInstance(error, ModuleError)) return error.message;
  const findSyntaxError = (message: string): string | undefined =>
    suspectFiles
      .values()
      .map(checkSyntax)
      .filter((report) => report.includes(message))
      .map(findPlace)
      .find(Boolean);
  const text = describeThrown(
    error,
    ({ type, message, stack }) => (type === 'SyntaxError' && findSyntaxError(message)) || findPlace(stack),
  );
  return MISSING_EXPORT.test(text)
    ? `${text}; if that is a type, write \`import type\` or \`export type\``
    : text;
}

/** Describes an uncaught exception with its whole stack, as Node would print it. */
export function describeCrash(error: unknown): string {
  try {
    return cut(inspect(error));
  } catch {
    return describeError(error);
  }
}

function describeThrown(thrown: unknown, placeOf: (error: ErrorCopy) => string | undefined): string {
  const describe = (copy: unknown, maxLength = MAX_LENGTH.inner): string => {
    if (!isErrorCopy(copy)) return cut(inspect(copy, { breakLength: Infinity }), maxLength);
    const { type, code, cause, aggregateErrors } = copy;
    const message = copy.message || (typeof code === 'string' ? code : '');
    const place = placeOf(copy);
    const inner: unknown[] = Array.isArray(aggregateErrors) ? aggregateErrors : [];
    const listed = inner.slice(0, MAX_AGGREGATED).map((error) => describe(error));
    return [
      type,
      message && `: ${cut(message.replaceAll(/\s+/g, ' '), maxLength)}`,
      place && ` (at ${place})`,
      inner.length > 0 && ` [${listed.join('; ')}${inner.length > listed.length ? '; and more' : ''}]`,
      cause !== undefined && `, caused by ${describe(cause)}`,
    ]
      .filter(Boolean)
      .join('');
  };
  const copy = copyThrown(thrown);
  return `${isErrorCopy(copy) ? '' : 'it threw '}${describe(copy, MAX_LENGTH.outermost)}`;
}

/** Finds the place of an error. A line of the module's own is preferred to one inside a package. */
function findPlace(trace: string): string | undefined {
  const places = Array.from(trace.matchAll(PLACES), ([, place]) => unescape(place!)).filter(
    (place) => !place.startsWith(RUNTIME),
  );
  return places.find((place) => !place.includes('/node_modules/')) ?? places[0];
}

function checkSyntax(file: string): string {
  const options = { encoding: 'utf8', timeout: SYNTAX_CHECK_TIMEOUT_MS } as const;
  return spawnSync(process.execPath, ['--check', file], options).stderr || '';
}
