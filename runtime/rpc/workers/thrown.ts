import { types } from 'node:util';

const MAX_VALUES = 200;
const MAX_DEPTH = 8;
const MAX_TEXT_LENGTH = 8192;
const MAX_ITEMS = 20;

/** This is an error in the form in which it is logged. The copy has the error's other fields too. */
export interface ErrorCopy {
  readonly type: string;
  readonly message: string;
  readonly stack: string;
  readonly code?: unknown;
  readonly cause?: unknown;
  /** These are the errors inside an AggregateError or a SuppressedError. */
  readonly aggregateErrors?: unknown;
}

/**
 * Copies what a module threw into plain data of a bounded size. It never throws and never writes to the value, which
 * may be frozen, hold itself, or throw at any touch.
 */
export function copyThrown(thrown: unknown): unknown {
  const open = new Set<object>();
  let valuesLeft = MAX_VALUES;

  function copy(read: () => unknown): unknown {
    try {
      const value = read();
      valuesLeft--;
      if (typeof value !== 'object' || value === null) return copyPrimitive(value);
      if (open.has(value)) return '[circular]';
      if (valuesLeft < 0 || open.size >= MAX_DEPTH) return '[left out]';
      open.add(value);
      try {
        return copyObject(value as Record<string, unknown>);
      } finally {
        open.delete(value);
      }
    } catch {
      return '[unreadable]';
    }
  }

  function copyObject(value: Record<string, unknown>): unknown {
    if (ArrayBuffer.isView(value)) return `[${value.byteLength} bytes]`;
    if (Array.isArray(value)) return value.slice(0, MAX_ITEMS).map((item) => copy(() => item));
    const isError = value instanceof Error || types.isNativeError(value);
    // An object may use toJSON to keep a secret out of logs.
    if (!isError && typeof value.toJSON === 'function') return copy(() => (value.toJSON as () => unknown)());
    const head = isError ? copyError(value) : {};
    const keys = Object.keys(value).filter((key) => !Object.hasOwn(head, key));
    const fields = keys.slice(0, MAX_ITEMS).map((key) => [cut(key), copy(() => value[key])]);
    return { ...head, ...Object.fromEntries(fields) };
  }

  function copyError(error: Error): ErrorCopy {
    const text = (read: () => unknown): string => String(copy(() => String(read() as string)));
    return {
      // A subclass often leaves its name as "Error".
      type: text(() => (error.name === 'Error' && error.constructor.name) || error.name),
      message: text(() => error.message),
      stack: text(() => error.stack ?? ''),
      cause: copy(() => error.cause),
      aggregateErrors: copy(() => innerErrorsOf(error)),
    };
  }

  return copy(() => thrown);
}

/** A `using` block throws a SuppressedError when both its body and its clean-up fail. */
function innerErrorsOf(error: Error): unknown {
  if (error instanceof AggregateError) return error.errors;
  return error instanceof SuppressedError ? [error.suppressed, error.error] : undefined;
}

export function isErrorCopy(copy: unknown): copy is ErrorCopy {
  const { type, message, stack } = Object(copy) as Partial<ErrorCopy>;
  return [type, message, stack].every((field) => typeof field === 'string');
}

/** Works like `instanceof`, but returns false where a Proxy would make that throw. */
export function isInstance<T>(value: unknown, type: new (...parameters: never) => T): value is T {
  try {
    return value instanceof type;
  } catch {
    return false;
  }
}

function copyPrimitive(value: unknown): unknown {
  if (typeof value === 'function') return '[function]';
  return typeof value === 'string' || typeof value === 'symbol' ? cut(String(value)) : value;
}

/** Shortens a text in the middle. The end stays, since that is where a stack has its frames. */
export function cut(text: string, maxLength = MAX_TEXT_LENGTH): string {
  if (text.length <= maxLength) return text;
  return `${text.slice(0, maxLength / 2)} [${text.length - maxLength} characters left out] ${text.slice(-maxLength / 2)}`;
}
