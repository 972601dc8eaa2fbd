/** Causes are listed from the most basic, because an early one brings on the later ones. */
export const CAUSES = [
  'Crashes',
  'Memory',
  'Cpu',
  'Workers',
  'Spinning',
  'IoThreads',
  'Disk',
  'Replica',
  'Client',
  'Dependency',
  'Handlers',
  'QueueBytes',
  'Bursts',
  'Errors',
  'Consumer',
] as const;
export type Cause = (typeof CAUSES)[number];

export interface Finding {
  readonly cause: Cause;
  /** The evidence is a clause that names the pod, and the method, replica or client. */
  readonly evidence: string;
  /** The remedy is a clause that names the field to change. */
  readonly remedy: string;
  readonly member?: string;
  /** This is the method at fault, if the finding is about one. */
  readonly method?: string;
  /** This is the consumer group at fault, if the finding is about one. */
  readonly group?: string;
  /** This is true if callers get no result, and no change of size is expected to mend that. */
  readonly losesCalls?: boolean;
  /**
   * This is true if a method serves nothing or workers are lost. An outage is stated before anything that only slows
   * calls.
   */
  readonly isOutage?: boolean;
  /** A presumed finding rests only on the method having had no success yet, so its first success refutes it. */
  readonly isPresumed?: boolean;
  /** The tuner causes this on purpose, so `explain` states it and the status does not call it a limit. */
  readonly isIntended?: boolean;
  /** The finding is known to have been true for this long. */
  readonly lastedMs?: number;
}

/** Findings of one kind are the same fault, whichever member has it and whatever its figures are. */
export function kindOf({ cause, method, group }: Finding): string {
  return `${cause} ${method ?? group ?? ''}`;
}
