const MAX_QUOTED_LENGTH = 40;
/** A path is shortened to this length, so that the whole error fits in a status message. */
const MAX_PATH_LENGTH = 160;

/**
 * This error means that a field cannot hold a value in a result. Its message is the rest of a sentence that begins with
 * the path.
 */
export class MisfitError extends Error {
  override readonly name = 'MisfitError';
  #path = '';

  /** Returns the value's path, such as `result.items[2].price`. */
  get path(): string {
    const path = `result${this.#path}`;
    const half = MAX_PATH_LENGTH / 2;
    return path.length > MAX_PATH_LENGTH ? `${path.slice(0, half)}...${path.slice(-half)}` : path;
  }

  /** Each level adds its step as the error passes, so a result that fits spends nothing on paths. */
  static inField(error: unknown, name: string): unknown {
    if (error instanceof MisfitError) error.#path = `.${name}${error.#path}`;
    return error;
  }

  static atKey(error: unknown, key: unknown): unknown {
    if (error instanceof MisfitError) error.#path = `[${describe(key)}]${error.#path}`;
    return error;
  }
}

export function mustBe(expected: string, value: unknown): MisfitError {
  return new MisfitError(`must be ${expected}, but is ${describe(value)}`);
}

/** Returns false for arrays, Dates, Maps, promises and the like, whose content is not in their properties. */
export function isRecord(value: unknown): value is Record<string, unknown> {
  return Object.prototype.toString.call(value) === '[object Object]';
}

/** The rpc's caller reads this text, so an object shows only its kind. */
function describe(value: unknown): string {
  if (typeof value === 'string')
    return (
      JSON.stringify(value.slice(0, MAX_QUOTED_LENGTH)) + (value.length > MAX_QUOTED_LENGTH ? '...' : '')
    );
  if (typeof value === 'function') return 'a function';
  if (typeof value !== 'object' || value === null) return String(value).slice(0, MAX_QUOTED_LENGTH);
  if (value instanceof Date && Number.isNaN(value.getTime())) return 'an invalid Date';
  const kind = isRecord(value)
    ? 'object'
    : Object.prototype.toString.call(value).slice('[object '.length, -1);
  return `${/^[aeio]/i.test(kind) ? 'an' : 'a'} ${kind}`;
}
