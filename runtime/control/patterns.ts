import type { Tenant } from './settings.ts';

/** `*` stands for any text. */
export function matchesPattern(pattern: string, name: string): boolean {
  if (pattern === '*' || pattern === name) return true;
  const [head = '', ...rest] = pattern.split('*');
  const tail = rest.pop();
  if (tail === undefined || !name.startsWith(head)) return false;
  let at = head.length;
  for (const part of rest) {
    if (!name.includes(part, at)) return false;
    at = name.indexOf(part, at) + part.length;
  }
  return name.length - tail.length >= at && name.endsWith(tail);
}

export function matchesAny(patterns: readonly string[], name: string): boolean {
  for (const pattern of patterns) if (matchesPattern(pattern, name)) return true;
  return false;
}

/**
 * Finds the tenant that owns a topic or a group. Each tenant claims whole names, and beginnings of names such as
 * `shop-*`. A whole name wins over any beginning, and a longer beginning over a shorter one.
 */
export class Claims<Owner extends Pick<Tenant, 'topics' | 'groups'>> {
  readonly #owners = new Map<string, Owner>();
  /** The lengths of the beginnings that are claimed, the longest first. */
  readonly #lengths: number[];

  constructor(tenants: readonly Owner[], kind: 'topics' | 'groups') {
    for (const tenant of tenants.toReversed())
      for (const pattern of tenant[kind]) this.#owners.set(pattern, tenant);
    const beginnings = this.#owners.keys().filter((pattern) => pattern.endsWith('*'));
    this.#lengths = [...new Set(beginnings.map(({ length }) => length - 1))].sort((a, b) => b - a);
  }

  ownerOf(name: string): Owner | undefined {
    let owner = this.#owners.get(name);
    for (const length of this.#lengths)
      if (!owner && length <= name.length) owner = this.#owners.get(`${name.slice(0, length)}*`);
    return owner;
  }
}
