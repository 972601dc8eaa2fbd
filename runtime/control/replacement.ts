import { z } from 'zod';

export const KEPT_REPLACEMENTS = 5;
export const MAX_SUSPECTS = 5;
export const MAX_REPLACEMENT_MESSAGE_LENGTH = 300;

export const REPLACEMENT_REASONS = ['WorkerCrashed', 'WorkerStuck', 'WorkerOverMemory'] as const;

/** A worker that was lost to a fault. Reloads and resizes are not faults. */
export const Replacement = z.object({
  time: z.iso.datetime(),
  /** When the report was made. The reader's clock may differ from the pod's. */
  agoMs: z.number().min(0),
  worker: z.string().max(64),
  reason: z.enum(REPLACEMENT_REASONS),
  /** The method whose code had the thread, or else those that had calls running on the worker. */
  methods: z.array(z.string()).max(MAX_SUSPECTS),
  message: z.string().max(MAX_REPLACEMENT_MESSAGE_LENGTH),
});
export type Replacement = z.infer<typeof Replacement>;
