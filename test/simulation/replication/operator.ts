// A simulated operator around the real decision. What it knows may be stale, and what it says may arrive late.
import { type Observation, type ShardPolicy, decideShard } from '../../../operator/failover/decide.ts';
import type { ShardRecord } from '../../../runtime/control/shard.ts';
import type { Process } from './member.ts';

/** The BrokerShard in the API server. */
export interface Stored {
  readonly record: ShardRecord | undefined;
  readonly resourceVersion: number;
}

export class Operator {
  readonly name: string;
  known: Stored = { record: undefined, resourceVersion: 0 };
  readonly observations = new Map<string, Observation>();
  /** A compare-and-swap on its way to the API server. */
  write: Stored | undefined;
  /** One that it has given up on. It may land all the same. */
  abandoned: Stored | undefined;
  waitingFor: string | undefined;

  constructor(name: string) {
    this.name = name;
  }

  observe(process: Process): Observation {
    return Object.assign(process.replica.status(), {
      host: process.name,
      replicationPort: 1,
      remotingPort: 1,
    });
  }

  /** The write that it would send now. */
  decide(policy: ShardPolicy): Stored | undefined {
    const decision = decideShard(this.known.record, [...this.observations.values()], policy);
    this.waitingFor = decision.kind === 'wait' ? decision.reason : undefined;
    return decision.kind === 'write' ? { ...this.known, record: decision.record } : undefined;
  }
}
