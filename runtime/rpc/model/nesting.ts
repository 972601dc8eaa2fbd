import { MAX_JSON_PARTS, MAX_NESTING } from './limits.ts';

const [QUOTE, BACKSLASH, OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT, COMMA, COLON] =
  Buffer.from('"\\[]{},:');
const NUMERIC_ID = /"id"\s*:\s*([-\d][-+.\deE]*)/y;

/**
 * Returns why a JSON text must not be parsed, if there is a reason. Deep nesting would overflow the stack of whatever
 * walks it, and `{}` takes twenty times its text in memory.
 */
export function findExcess(json: string): string | undefined {
  if (json.length <= MAX_NESTING) return undefined;
  // Searching for brackets is many times as fast as the walk below, and most texts have too few to matter.
  if (json.length <= MAX_JSON_PARTS && countUpTo(json, '{') + countUpTo(json, '[') <= MAX_NESTING)
    return undefined;
  let [depth, parts] = [0, 0];
  for (let at = 0; at < json.length && depth <= MAX_NESTING; at++) {
    const code = json.charCodeAt(at);
    if (code === QUOTE) at = endOfString(json, at);
    else if (code === COLON) parts++;
    else if (code === CLOSE_ARRAY || code === CLOSE_OBJECT) depth--;
    else if (code === OPEN_ARRAY || code === OPEN_OBJECT) [depth, parts] = [depth + 1, parts + 1];
  }
  if (depth > MAX_NESTING) return `it is nested over ${MAX_NESTING} deep`;
  return parts > MAX_JSON_PARTS ? `it has over ${MAX_JSON_PARTS} objects, arrays and fields` : undefined;
}

/**
 * Returns the text of each item of a valid JSON array that is not empty. Writing parsed items again would round
 * numbers.
 */
export function splitArray(json: string): string[] {
  const items: string[] = [];
  for (let start = json.indexOf('[') + 1, at = start, depth = 0; depth >= 0; at++) {
    const code = json.charCodeAt(at);
    if (code === QUOTE) at = endOfString(json, at);
    else if (code === OPEN_ARRAY || code === OPEN_OBJECT) depth++;
    else if (code === CLOSE_ARRAY || code === CLOSE_OBJECT) depth--;
    if (depth < 0 || (depth === 0 && code === COMMA)) {
      items.push(trimmedCopy(json.slice(start, at)));
      start = at + 1;
    }
  }
  return items;
}

/**
 * Returns the numeric "id" at this depth of valid JSON, as it was written. Parsing with a reviver takes 20 times as
 * long.
 */
export function findIdText(json: string, idDepth: number): string | undefined {
  let id: string | undefined;
  for (let at = 0, depth = 0; at < json.length; at++) {
    const code = json.charCodeAt(at);
    if (code === QUOTE) {
      NUMERIC_ID.lastIndex = at;
      if (depth === idDepth) id = NUMERIC_ID.exec(json)?.[1] ?? id;
      at = endOfString(json, at);
    } else if (code === CLOSE_ARRAY || code === CLOSE_OBJECT) depth--;
    else if (code === OPEN_ARRAY || code === OPEN_OBJECT) depth++;
  }
  return id && trimmedCopy(id);
}

/**
 * A slice keeps the whole of its source text in memory for as long as its call lasts. Adding a character makes V8 copy
 * it.
 */
export function trimmedCopy(slice: string): string {
  return ` ${slice}`.trim();
}

/** Counts a character, and stops once there are more than can be nested. */
function countUpTo(text: string, character: string): number {
  let count = 0;
  for (
    let at = text.indexOf(character);
    at >= 0 && count <= MAX_NESTING;
    at = text.indexOf(character, at + 1)
  )
    count++;
  return count;
}

function endOfString(json: string, start: number): number {
  for (let end = json.indexOf('"', start + 1); end >= 0; end = json.indexOf('"', end + 1)) {
    let escapes = 0;
    while (json.charCodeAt(end - escapes - 1) === BACKSLASH) escapes++;
    if (escapes % 2 === 0) return end;
  }
  return json.length;
}
