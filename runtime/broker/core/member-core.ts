import type { Socket } from 'node:net';
import type { BrokerReport, ReplicaLoad } from '../../control/report.ts';
import type { ReplicaStatus, ShardRecord } from '../../control/shard.ts';
import type { Core, CoreContext, CoreHealth } from '../../io/service.ts';
import type { Reply, Request } from '../model/messages.ts';

export interface MemberContext extends CoreContext<Reply> {
  /** Sends the replica's status to the operator. */
  publishReplicaStatus(status: ReplicaStatus): void;
}

export interface MemberHealth extends CoreHealth {
  readonly broker?: BrokerReport;
}

/** IO thread 0 asks this of a broker's core, beyond what it asks of any core. */
export interface MemberCore extends Core<Request> {
  health(): MemberHealth;
  /** Takes a socket from the replication listener. */
  adoptPeer(socket: Socket): void;
  /** Takes the role that the shard's record gives this member. */
  assign(record: ShardRecord): void;
  sampleReplicas(): ReplicaLoad[];
  /** Hands over the master's role. This is the first step of a shutdown, before the front ends drain. */
  leave(): Promise<void>;
}
