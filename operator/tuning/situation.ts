import { isDeepStrictEqual } from 'node:util';
import { REPORT_INTERVAL_MS, type Report } from '../../runtime/control/report.ts';
import type { Sizes } from '../../runtime/control/settings.ts';
import type { Bounds } from './bounds.ts';

/** A pod cuts a window short when it is resized or its health changes. */
export const SHORTEST_WINDOW_MS = REPORT_INTERVAL_MS / 2;

export interface MemberReports {
  readonly name: string;
  /** These reports cover the member's last few whole windows, the oldest first. */
  readonly reports: readonly Report[];
}

/** Each part of the tuner decides from this input. */
export interface Situation {
  /** Every member here has a fresh report that was made with the present sizes. */
  readonly members: readonly MemberReports[];
  /** These bounds are narrowed to the cores that the pods have. */
  readonly bounds: Bounds;
  /** This bound is not narrowed to the cores, since workers that block can usefully outnumber them. */
  readonly maxWorkers: number;
  readonly sizes: Sizes;
  readonly now: number;
}

export interface Change {
  readonly sizes: Sizes;
  readonly why: string;
}

/** A part of the tuner proposes its next memory, and the change that it wants, if any. */
export interface Proposal<Memory> {
  readonly memory: Memory;
  readonly change?: Change;
  /** This is true while the part waits to see what its last change did. Nothing else may change meanwhile. */
  readonly isWaiting?: boolean;
}

/** Returns the reports after the last one that fails `matches`. */
export function latestWhere(reports: readonly Report[], matches: (report: Report) => boolean): Report[] {
  return reports.slice(reports.findLastIndex((report) => !matches(report)) + 1);
}

export function sinceResize({ reports }: MemberReports, sizes: Sizes): Report[] {
  return latestWhere(reports, (report) => isDeepStrictEqual(report.sizes, sizes));
}
