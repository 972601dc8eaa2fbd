import type { MethodState } from '../control/method-state.ts';
import type { Replacement } from '../control/replacement.ts';
import type { NetworkLoad, SubscriptionLoad } from '../control/report.ts';
import type { ResponseSample } from './responses.ts';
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
  /** This counts the sockets that the thread has taken since it started. If more were sent, some are on their way. */
  readonly adopted: number;
}

export interface WorkerSample {
  /** For each shared worker, this is the share of the time since the last sample in which it was busy. */
  readonly utilization: number[];
  /** The shared workers used this many cores. */
  readonly cores: number;
  /** For each worker and method, this is the share of the time in which the method occupied the worker. */
  readonly byMethod: readonly (readonly [method: string, share: number])[];
  /** This counts the workers of every pool and state. */
  readonly count: number;
  /** These are the workers that are processes of their own. */
  readonly processes: readonly {
    readonly name: string;
    readonly cpuMs: number;
    readonly memoryBytes: number;
  }[];
  readonly responses: readonly ResponseSample[];
  readonly events: readonly WorkerEvent[];
  /** These are the states of the methods that have run. */
  readonly states: MethodState[];
  /** These are the latest workers that were lost. */
  readonly replacements: Replacement[];
  /** This has the reason for each worker that was lost since the last sample. */
  readonly replacedFor: readonly Replacement['reason'][];
  readonly subscriptions?: SubscriptionLoad[] | undefined;
}
