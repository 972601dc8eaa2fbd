import { LRUCache } from 'lru-cache';
import { Refusal } from '../model/failure.ts';
import { Property, findProperty } from '../model/properties.ts';
import type { Filter } from '../model/shard-state.ts';
import { splitTags } from '../model/tags.ts';
import { compileSql } from './sql.ts';
import type { Tagged } from './sql.ts';

const MAX_FILTER_LENGTH = 4096;

/** A matcher tells from a message's properties whether a consumer wants it. */
export type Matcher = ((properties: string) => boolean) & Tagged;

const compiled = new LRUCache<string, Matcher>({ max: 256, memoMethod: compileSql });

/** Returns undefined for a filter that every message matches. */
export function compileFilter(filter: Filter | undefined): Matcher | undefined {
  if (!filter) return undefined;
  if (filter.expression.length > MAX_FILTER_LENGTH)
    throw new Refusal('BadFilter', `a filter has at most ${MAX_FILTER_LENGTH} characters`);
  if (filter.language === 'Sql') return compiled.memo(filter.expression);
  const tags = splitTags(filter.expression);
  if (tags.length === 0) return undefined;
  const matcher = (properties: string): boolean =>
    tags.includes(findProperty(properties, Property.tag) ?? '');
  return Object.assign(matcher, { tags });
}
