import { inspect } from 'node:util';

export interface Schedule {
  readonly rounds: number;
  readonly roundMs: number;
  readonly warmUpMs: number;
  /** How long a JVM is loaded before its first round. */
  readonly jvmWarmUpMs: number;
  readonly steadyMs: number;
  readonly soakMs: number;
  readonly only?: readonly string[];
  readonly plots?: string;
}

export interface Ratio {
  readonly name: string;
  /** What is compared, with its unit: `p99 in ms`. */
  readonly figure: string;
  readonly peer: string;
  /** Sluice's and the peer's. */
  readonly figures: readonly [string, string];
  /** Above 1, Sluice is ahead. */
  readonly value: number;
  readonly low: number;
  readonly high: number;
  readonly target?: number;
}

export interface Verdict {
  readonly lines: string[];
  readonly met: boolean;
  readonly ratios?: Ratio[];
  readonly memory?: Memory;
}

/** The most that a Sluice process held in a case, and what it must stay under. */
export interface Memory {
  readonly name: string;
  readonly mib: number;
  readonly maxMib: number;
}

export function isChosen({ only }: Schedule, name: string) {
  return only?.some((part) => name.includes(part)) ?? true;
}

/** A case that fails is reported as missed, and the rest of the run goes on. */
export function orFailure<V extends Verdict>(name: string, verdict: Promise<V>): Promise<V | Verdict> {
  return verdict.catch((error: unknown) => ({ lines: [name, `  FAILED: ${inspect(error)}`], met: false }));
}
