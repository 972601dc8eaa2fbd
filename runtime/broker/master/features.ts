import type { Clients } from './clients.ts';
import type { Groups } from './groups.ts';
import type { MasterParts } from './master-parts.ts';
import type { Offsets } from './offsets.ts';
import type { Pulls } from './pulls.ts';
import type { SendRoom } from './send-room.ts';
import type { Timers } from './timers.ts';
import type { Transactions } from './transactions.ts';

/** All that a master has, for the calls that reach across it. */
export interface Features extends MasterParts {
  readonly clients: Clients;
  readonly groups: Groups;
  readonly offsets: Offsets;
  readonly pulls: Pulls;
  readonly sendRoom: SendRoom;
  readonly timers: Timers;
  readonly transactions: Transactions;
  readonly holder: () => string | undefined;
}
