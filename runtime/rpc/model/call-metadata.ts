// The client and the server hold the metadata that comes with one JSON-RPC call to the same rules.
const MAX_NAMES = 64;
const MAX_LENGTH = 8192;
const NAME = /^[a-z\d][a-z\d_.-]*$/;
/** These say who is calling and from where, so only the connection may state them. */
const RESERVED =
  /^(authorization|cookie|host|origin|referer|forwarded|x-real-ip|(x-forwarded|proxy|sec|sluice)-.*)$/;

/** Returns why a call may not have this metadata, if it may not. A name whose value is undefined is left out. */
export function findMetadataFault(metadata: unknown): string | undefined {
  if (typeof metadata !== 'object' || metadata === null || Symbol.iterator in metadata)
    return 'metadata must be a plain object';
  const names = Object.keys(metadata);
  if (names.length > MAX_NAMES) return `metadata may have at most ${MAX_NAMES} names`;
  let length = 0;
  for (const name of names) {
    const { [name]: value = '' } = metadata as Record<string, unknown>;
    length += name.length + (typeof value === 'string' ? value.length : 0);
    if (length > MAX_LENGTH) return `metadata may have at most ${MAX_LENGTH} characters`;
    if (!NAME.test(name)) return 'a name in metadata may have only lower-case letters, digits and _ . -';
    if (RESERVED.test(name)) return `metadata may not have ${name}, which belongs to the connection`;
    if (typeof value !== 'string') return `the value of ${name} in metadata must be a string`;
  }
  return undefined;
}
