import type { CpuSummary, Spot } from '../../control/profile.ts';

/** An examination looks into a worker from another thread, so it works while that worker is blocked. */
export type Examination = { readonly limitMs: number } &
  /** With `staysPaused`, the worker runs no more code, and must then be ended. */
  (
    | { readonly kind: 'stack'; readonly staysPaused?: boolean }
    | { readonly kind: 'cpu'; readonly durationMs: number; readonly path?: string }
    | { readonly kind: 'heap'; readonly path: string }
  );

export interface Findings {
  readonly spot?: Spot | undefined;
  readonly summary?: CpuSummary;
  readonly failure?: string;
}
