import { Refusal } from '../calls/failure.ts';
import { Property, findProperty } from '../state/properties.ts';
import type { Filter } from '../state/shard-state.ts';

/** Tells from a message's properties whether a consumer wants it. */
export type Matcher = (properties: string) => boolean;

/** Undefined, every message matches. */
export function compileFilter(filter: Filter | undefined): Matcher | undefined {
  if (!filter) return undefined;
  if (filter.language === 'Sql') throw new Refusal('BadFilter', 'this broker does not support SQL92 filters');
  const tags = splitTags(filter.expression);
  return tags.length === 0
    ? undefined
    : (properties) => tags.includes(findProperty(properties, Property.tag) ?? '');
}

/** None stands for all. */
export function splitTags(expression: string): string[] {
  if (expression.trim() === '*') return [];
  return expression
    .split('||')
    .map((tag) => tag.trim())
    .filter(Boolean);
}
