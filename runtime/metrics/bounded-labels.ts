import { getOrInsert } from '../control/maps.ts';
import type { Row } from './census-rows.ts';

/** No topic, group, user or method can have this name. */
export const OTHER = '(other)';

/** A row that has a label keeps it until another weighs this many times its recent peak, so that series do not flap. */
const INCUMBENT_FACTOR = 2;
const PEAK_HALF_LIFE_MS = 300_000;

export interface LabelPolicy<Field extends string> {
  readonly limit: number;
  /** A row weighs the sum of these. */
  readonly weights: readonly Field[];
  /** Each party's highest row in each of these has a label. */
  readonly neverHidden: readonly Field[];
  /** The rows that share a label show their highest value of these, and their sum of the others. */
  readonly maxima?: readonly Field[];
}

interface Candidate<Field extends string> {
  readonly row: Row<Field>;
  readonly key: string;
  readonly peak: number;
  readonly score: number;
}

export function keyOf({ tenant, names }: Pick<Row, 'tenant' | 'names'>): string {
  return `${tenant} ${names.join(' ')}`;
}

/** Gives a bounded number of rows labels of their own, and joins each tenant's others into one. */
export class BoundedLabels<Field extends string> {
  readonly #policy: LabelPolicy<Field>;
  /** This has the recent peak of the weight of each row that has a label. */
  #peaks = new Map<string, number>();
  #chosenAtMs = 0;

  constructor(policy: LabelPolicy<Field>) {
    this.#policy = policy;
  }

  has(key: string): boolean {
    return this.#peaks.has(key);
  }

  apply(rows: readonly Row<Field>[], nowMs: number): Row<Field>[] {
    const policy = this.#policy;
    const decay = 0.5 ** ((nowMs - this.#chosenAtMs) / PEAK_HALF_LIFE_MS);
    const candidates = rows.map((row) => {
      const key = keyOf(row);
      const weight = policy.weights.reduce((sum, field) => sum + Math.max(0, row.values[field] ?? 0), 0);
      const earlier = this.#peaks.get(key);
      const peak = Math.max(weight, (earlier ?? 0) * decay);
      return { row, key, peak, score: earlier === undefined ? weight : INCUMBENT_FACTOR * peak + 0.5 };
    });
    const ranked = rows.length > policy.limit ? rank(candidates, policy) : candidates;
    const labelled = ranked.slice(0, policy.limit);
    this.#peaks = new Map(labelled.map(({ key, peak }) => [key, peak]));
    this.#chosenAtMs = nowMs;
    return [...labelled.map(({ row }) => row), ...joinByTenant(ranked.slice(policy.limit), policy)];
  }
}

/** The parties take turns, so one with thousands of rows gets only the labels that the others leave. */
function rank<Field extends string>(
  candidates: readonly Candidate<Field>[],
  { neverHidden }: LabelPolicy<Field>,
): Candidate<Field>[] {
  const turns: Candidate<Field>[][] = [];
  const parties = Map.groupBy(candidates, ({ row }) => row.tenant || ` ${row.creator ?? ''}`);
  for (const ofParty of parties.values()) {
    ofParty.sort(byScore);
    const worst = new Set(neverHidden.flatMap((field) => highestOf(ofParty, field) ?? []));
    [...worst, ...ofParty.filter((it) => !worst.has(it))].forEach((it, turn) =>
      (turns[turn] ??= []).push(it),
    );
  }
  return turns.flatMap((turn) => turn.sort(byScore));
}

function byScore({ score: a }: { score: number }, { score: b }: { score: number }): number {
  return b - a;
}

/** Of equal values the first wins, and no row is the highest if all have 0. */
function highestOf<Field extends string>(
  candidates: readonly Candidate<Field>[],
  field: Field,
): Candidate<Field> | undefined {
  let highest: Candidate<Field> | undefined;
  for (const it of candidates)
    if ((it.row.values[field] ?? 0) > (highest?.row.values[field] ?? 0)) highest = it;
  return highest;
}

function joinByTenant<Field extends string>(
  rest: readonly Candidate<Field>[],
  { maxima = [] }: LabelPolicy<Field>,
): Row<Field>[] {
  const joined = new Map<string, Row<Field>>();
  for (const { row } of rest) {
    const { tenant, names } = row;
    const { values } = getOrInsert(joined, tenant, () => ({
      tenant,
      names: names.map(() => OTHER),
      values: {},
    }));
    for (const field in row.values) {
      const [value, before = 0] = [row.values[field], values[field]];
      if (value !== undefined)
        values[field] = maxima.includes(field) ? Math.max(before, value) : before + value;
    }
  }
  return [...joined.values()];
}
