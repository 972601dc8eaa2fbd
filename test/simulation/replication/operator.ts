// A simulated operator around the real decision. What it knows may be stale, and what it says may arrive late.
import { type Observation, type ShardPolicy, decideShard } from '../../../operator/failover/decide.ts';
import type { ReplicaStatus, ShardRecord } from '../../../runtime/control/shard.ts';
import { withoutNewFields, withoutStoredQuorum } from './release-0.1.ts';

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
  /** It behaves as the operator of release 0.1. */
  isOld = false;

  constructor(name: string) {
    this.name = name;
  }

  /** The stored record, as this operator reads it. */
  get record() {
    const { record } = this.known;
    return record && this.isOld ? withoutStoredQuorum(record) : record;
  }

  observe(process: { name: string; isOld?: boolean; replica: { status(): ReplicaStatus } }): Observation {
    const place = { host: process.name, replicationPort: 1, remotingPort: 1 };
    const status = Object.assign(process.replica.status(), place);
    return this.isOld || process.isOld ? withoutNewFields(status) : status;
  }

  /** The write that it would send now. */
  decide(policy: ShardPolicy): Stored | undefined {
    const decision = decideShard(this.record, [...this.observations.values()], policy);
    this.waitingFor = decision.kind === 'wait' ? decision.reason : undefined;
    return decision.kind === 'write' ? { ...this.known, record: decision.record } : undefined;
  }
}
