import type { MethodState } from '../control/method-state.ts';
import type { Replacement } from '../control/replacement.ts';
import type { NetworkLoad } from '../control/report.ts';
import type { SlowCallSample } from './slow-calls.ts';
import type { HistogramSample, StageSample } from './stages.ts';
import type { WorkerEvent } from './worker-events.ts';

export type Traffic = Omit<NetworkLoad, 'receiveQueueBytes' | 'sendQueueBytes'>;

export interface ThreadSample {
  readonly stages: StageSample;
  readonly store: HistogramSample;
  readonly timerLateness: HistogramSample;
  readonly slowCalls: SlowCallSample;
  readonly traffic: Traffic;
  /** Sockets taken since the thread started. Fewer than were sent means that some are on their way. */
  readonly adopted: number;
}

export interface WorkerSample {
  /** For each shared worker, the share of the time since the last sample that it was busy. */
  readonly utilization: number[];
  /** The CPU that the shared workers used. */
  readonly cores: number;
  /** For each worker and method, the share of the time that the method kept it. */
  readonly byMethod: readonly (readonly [method: string, share: number])[];
  /** Of every kind and state. */
  readonly count: number;
  /** Those that are processes of their own. */
  readonly processes: readonly {
    readonly name: string;
    readonly cpuMs: number;
    readonly memoryBytes: number;
  }[];
  readonly events: readonly WorkerEvent[];
  /** Of the methods that have run. */
  readonly states: MethodState[];
  /** The latest workers that were lost. */
  readonly replacements: Replacement[];
  /** The reason for each worker that was lost since the last sample. */
  readonly replacedFor: readonly Replacement['reason'][];
}
