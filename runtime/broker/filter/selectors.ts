import { LRUCache } from 'lru-cache';
import { shortTag } from '../model/entries.ts';
import { hashText } from '../model/property-hashes.ts';
import type { Filter } from '../model/shard-state.ts';
import { splitTags } from '../model/tags.ts';
import { compileFilter } from './filters.ts';
import type { Matcher } from './filters.ts';
import { tokenize } from './sql-tokens.ts';

/**
 * Once a group has this many different filters on one topic, none is evaluated for another member, and nothing is
 * skipped.
 */
export const MAX_FILTERS = 8;

/** A selector is a compiled filter, which can be applied and compared with others. */
export interface Selector extends Filter {
  /** Filters that differ only in their spelling have the same key. */
  readonly key: string;
  /** The matcher is undefined if every message matches. */
  readonly matcher: Matcher | undefined;
  /** If this is set, the index knows the tag of every message that matches by one of these numbers. */
  readonly shortTags: ReadonlySet<number> | undefined;
}

/** `ForOther` leaves a message where it is, for a member that wants it. */
export type Verdict = 'Deliver' | 'Skip' | 'ForOther';
/** This function decides from a message's properties what one consumer does with it. */
export type Classifier = ((properties: string) => Verdict) & {
  /** If this is set, it skips every message whose tag the index knows by another number than these. */
  readonly shortTags?: ReadonlySet<number>;
  /** If this is set, it delivers every message with one of these tags, and those are all that `shortTags` stands for. */
  readonly tags?: readonly string[];
};

const selectors = new LRUCache<string, Selector>({ max: 1024 });

/** Compiles a filter, and throws a Refusal if it is not valid. */
export function toSelector({ language, expression }: Filter): Selector {
  const text = language + expression;
  const known = selectors.get(text);
  if (known) return known;
  const matcher = compileFilter({ language, expression });
  const words =
    language === 'Sql'
      ? tokenize(expression).map(({ kind, value }) => [
          kind,
          value === '!=' && kind === 'symbol' ? '<>' : value,
        ])
      : [...new Set(splitTags(expression))].sort();
  const selector = {
    language,
    expression,
    matcher,
    shortTags: toShortTags(matcher?.tags),
    key: language + JSON.stringify(words),
  };
  selectors.set(text, selector);
  return selector;
}

/** A tag that is not valid UTF-8 is read with U+FFFD in it, and so equals a text that has another hash. */
function toShortTags(tags: readonly string[] | undefined): Set<number> | undefined {
  if (!tags || tags.some((tag) => tag.includes('\uFFFD'))) return undefined;
  return new Set(tags.map((tag) => shortTag(hashText(tag))));
}

/** Marks a classifier that skips what none of the selectors matches. */
function skippingAllBut(wanting: readonly Selector[], classifier: Classifier): Classifier {
  if (wanting.some(({ shortTags }) => !shortTags)) return classifier;
  const shortTags = wanting.map((it) => it.shortTags!).reduce((all, more) => all.union(more));
  return Object.assign(classifier, { shortTags });
}

export function matches({ matcher }: Selector, properties: string): boolean {
  return matcher?.(properties) ?? true;
}

/** Tells whether `wide` is sure to match every message that `narrow` does. */
export function covers(wide: Selector, narrow: Selector): boolean {
  if (!wide.matcher || wide.key === narrow.key) return true;
  if (!narrow.matcher || wide.language === 'Sql' || narrow.language === 'Sql') return false;
  return new Set(splitTags(wide.expression)).isSupersetOf(new Set(splitTags(narrow.expression)));
}

/**
 * A message is skipped only if none of the `others` in the group wants it. This returns undefined if every message is
 * delivered.
 */
export function classifierBeside(own: Selector, others: readonly Selector[]): Classifier | undefined {
  const { matcher } = own;
  if (!matcher) return undefined;
  if (others.length >= MAX_FILTERS) return (properties) => (matcher(properties) ? 'Deliver' : 'ForOther');
  const classifier = skippingAllBut([own, ...others], (properties) => {
    if (matcher(properties)) return 'Deliver';
    return others.some((it) => matches(it, properties)) ? 'ForOther' : 'Skip';
  });
  const isOnlyTags = own.language === 'Tag' && own.shortTags && others.every((it) => covers(own, it));
  return isOnlyTags ? Object.assign(classifier, { tags: matcher.tags }) : classifier;
}

/**
 * This serves a consumer whose filter is an unknown one of the candidates. A message waits unless they all agree on it.
 */
export function classifierAmong(candidates: readonly Selector[]): Classifier | undefined {
  if (candidates.every(({ matcher }) => !matcher)) return undefined;
  if (candidates.length >= MAX_FILTERS) return () => 'ForOther';
  return skippingAllBut(candidates, (properties) => {
    const wanting = candidates.filter((it) => matches(it, properties)).length;
    if (wanting === candidates.length) return 'Deliver';
    return wanting === 0 ? 'Skip' : 'ForOther';
  });
}
