export interface Schedule {
  readonly rounds: number;
  readonly roundMs: number;
  readonly warmUpMs: number;
  readonly steadyMs: number;
  readonly soakMs: number;
  readonly only?: readonly string[];
  readonly plots?: string;
}

export interface Ratio {
  readonly name: string;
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
}

export function isChosen({ only }: Schedule, name: string) {
  return only?.some((part) => name.includes(part)) ?? true;
}
