import type { Problem } from '../../control/report.ts';
import type { BrokerSettings } from '../../control/settings.ts';
import type { StageTimes } from '../../metrics/stages.ts';
import type { CallType, Params, Result } from '../model/messages.ts';
import type { Users } from '../features/access.ts';
import type { CallContext } from './call-context.ts';
import type { MemoryPlan } from '../model/memory-plan.ts';
import type { Peers } from '../model/peers.ts';
import type { ShardStore } from '../store/shard-store.ts';
import type { LogJournal } from './log-journal.ts';
import type { ShardClock } from '../model/clock.ts';
import type { Rates } from './rates.ts';

/** What lasts as long as the process. */
export interface BrokerParts {
  readonly shardName: string;
  readonly clock: ShardClock;
  readonly store: ShardStore;
  readonly replica: { readonly writable: boolean; readonly isAlone: boolean };
  readonly peers: Peers;
  readonly memory: MemoryPlan;
  readonly stages: StageTimes;
  readonly settings: () => BrokerSettings;
  readonly users: () => Users;
  readonly warn: (problem: Problem) => void;
}

/** What the features of a master share for one epoch. */
export interface MasterParts extends BrokerParts {
  readonly journal: LogJournal;
  readonly rates: Rates;
}

/** Each returns its result, or throws a Refusal. */
export type Handlers<Type extends CallType> = {
  readonly [T in Type]: (params: Params<T>, call: CallContext) => Result<T> | Promise<Result<T>>;
};
