/** The most basic first: a cause early in the list brings on the later ones. */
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
  /** A clause that names the pod, and the method, replica or client. */
  readonly evidence: string;
  /** A clause that names the field to change. */
  readonly remedy: string;
  readonly member?: string;
  /** The method at fault, where the finding is about one. */
  readonly method?: string;
  /** Callers get no result, and no change of size is expected to mend that. */
  readonly losesCalls?: boolean;
  /** A method serves nothing, or workers are lost. That is stated before anything that only slows calls. */
  readonly isOutage?: boolean;
  /** It rests only on the method having had no success yet, so its first success refutes it. */
  readonly isPresumed?: boolean;
  /** How long it is known to have held. */
  readonly lastedMs?: number;
}
