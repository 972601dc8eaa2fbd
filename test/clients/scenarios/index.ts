import { ACCESS } from './access.ts';
import { ADMIN_GROUPS } from './admin-groups.ts';
import { ADMIN_MESSAGES } from './admin-messages.ts';
import { ADMIN_TOPICS } from './admin-topics.ts';
import { CONSUMING } from './consuming.ts';
import { DEFERRED } from './deferred.ts';
import { OFFSETS } from './offsets.ts';
import { QUERIES } from './queries.ts';
import { SENDING } from './sending.ts';

/** They start in this order, so those that wait longest for a client's timers come first. */
export const SCENARIOS = [
  ...OFFSETS,
  ...CONSUMING,
  ...DEFERRED,
  ...ADMIN_GROUPS,
  ...QUERIES,
  ...ACCESS,
  ...SENDING,
  ...ADMIN_TOPICS,
  ...ADMIN_MESSAGES,
];
