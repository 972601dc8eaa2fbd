import type { CpuSummary, Spot } from '../../control/profile.ts';

/** An examination looks into a worker from another thread, so it works while that worker is blocked. */
export type Examination = { readonly limitMs: number } & (
  | { readonly kind: 'stack' }
  | { readonly kind: 'cpu'; readonly durationMs: number; readonly path?: string }
  | { readonly kind: 'heap'; readonly path: string }
);

export interface Findings {
  readonly spot?: Spot | undefined;
  readonly summary?: CpuSummary;
  readonly failure?: string;
}

export type ExaminerOrder =
  /** With no thread's name, the worker is the main thread of the examiner's process. */
  | {
      readonly type: 'examine';
      readonly id: number;
      readonly examination: Examination;
      readonly threadName?: string | undefined;
    }
  /** This ends a CPU profile early, with what it has. */
  | { readonly type: 'finish'; readonly id: number }
  | { readonly type: 'forbidStarts' };

export type ExaminerAnswer = readonly [id: number, findings: Findings];
