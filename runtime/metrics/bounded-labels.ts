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
    const steps = this.applyInSteps(rows, nowMs);
    for (;;) {
      const { done, value } = steps.next();
      if (done) return value;
    }
  }

  /** It yields wherever a thread that has other work may pause. */
  *applyInSteps(rows: readonly Row<Field>[], nowMs: number): Generator<void, Row<Field>[]> {
    const policy = this.#policy;
    const decay = 0.5 ** ((nowMs - this.#chosenAtMs) / PEAK_HALF_LIFE_MS);
    const parties = new Map<string, Candidate<Field>[]>();
    for (const row of rows) {
      getOrInsert(parties, row.tenant || ` ${row.creator ?? ''}`, () => []).push(this.#weigh(row, decay));
      yield;
    }
    // The parties take turns, so one with thousands of rows gets only the labels that the others leave.
    const turns: Candidate<Field>[][] = [];
    for (const ofParty of parties.values()) {
      rank(ofParty, policy).forEach((it, turn) => (turns[turn] ??= []).push(it));
      yield;
    }
    const labelled = new Set(turns.flatMap((turn) => turn.sort(byScore)).slice(0, policy.limit));
    this.#peaks = new Map(labelled.values().map(({ key, peak }) => [key, peak]));
    this.#chosenAtMs = nowMs;
    const others = new Map<string, Row<Field>>();
    for (const ofParty of parties.values())
      for (const candidate of ofParty) {
        if (!labelled.has(candidate)) join(others, candidate.row, policy);
        yield;
      }
    return [...labelled.values().map(({ row }) => row), ...others.values()];
  }

  #weigh(row: Row<Field>, decay: number): Candidate<Field> {
    const key = keyOf(row);
    const weight = this.#policy.weights.reduce((sum, field) => sum + Math.max(0, row.values[field] ?? 0), 0);
    const earlier = this.#peaks.get(key);
    const peak = Math.max(weight, (earlier ?? 0) * decay);
    // The half keeps a label on a row that weighs nothing, while no other weighs more.
    return { row, key, peak, score: earlier === undefined ? weight : INCUMBENT_FACTOR * peak + 0.5 };
  }
}

/** Returns the rows of one party that could get a label, in the order in which they get one. */
function rank<Field extends string>(
  candidates: Candidate<Field>[],
  { neverHidden, limit }: LabelPolicy<Field>,
): Candidate<Field>[] {
  candidates.sort(byScore);
  const worst = neverHidden.flatMap((field) => highestOf(candidates, field) ?? []);
  return [...new Set([...worst, ...candidates.slice(0, limit)])];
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

/** Adds a row to the one that stands for its tenant's others. */
function join<Field extends string>(
  others: Map<string, Row<Field>>,
  { tenant, names, values: added }: Row<Field>,
  { maxima = [] }: LabelPolicy<Field>,
): void {
  const { values } = getOrInsert(others, tenant, () => ({
    tenant,
    names: names.map(() => OTHER),
    values: {},
  }));
  for (const field in added) {
    const value = added[field];
    const before = values[field] ?? 0;
    if (value !== undefined)
      values[field] = maxima.includes(field) ? Math.max(before, value) : before + value;
  }
}
