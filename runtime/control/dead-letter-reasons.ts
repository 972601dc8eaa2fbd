// The CLI's help lists these, and loads no schemas for that.
export const DEAD_LETTER_REASONS = [
  'Threw',
  'Crashed',
  'TimedOut',
  'LeaseExpired',
  'GaveUp',
  'Requested',
] as const;
