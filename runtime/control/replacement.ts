import { z } from 'zod';

export const KEPT_REPLACEMENTS = 5;
export const MAX_SUSPECTS = 5;
export const MAX_REPLACEMENT_MESSAGE_LENGTH = 300;

export const REPLACEMENT_REASONS = ['WorkerCrashed', 'WorkerStuck', 'WorkerOverMemory'] as const;

/** This describes a worker that was lost to a fault. Reloads and resizes are not faults. */
export const Replacement = z.object({
  time: z.iso.datetime(),
  /** This is the time from the loss to the report. It is given because the reader's clock may differ from the pod's. */
  agoMs: z.number().min(0),
  worker: z.string().max(64),
  reason: z.enum(REPLACEMENT_REASONS),
  /** This names the method whose code had the thread, or else all that had calls running on the worker. */
  methods: z.array(z.string()).max(MAX_SUSPECTS),
  message: z.string().max(MAX_REPLACEMENT_MESSAGE_LENGTH),
});
export type Replacement = z.infer<typeof Replacement>;
