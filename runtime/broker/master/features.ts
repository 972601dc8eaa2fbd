import type { Clients } from './clients.ts';
import type { Groups } from './groups.ts';
import type { Offsets } from './offsets.ts';
import type { Pulls } from './pulls.ts';
import type { SendParts } from './sends.ts';

/** All that a master has, for the calls that reach across it. */
export interface Features extends SendParts {
  readonly clients: Clients;
  readonly groups: Groups;
  readonly offsets: Offsets;
  readonly pulls: Pulls;
}
