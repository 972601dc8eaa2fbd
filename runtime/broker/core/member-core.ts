import type { Socket } from 'node:net';
import type { ReplicaLoad } from '../../control/report.ts';
import type { ShardRecord } from '../../control/shard.ts';
import type { Core } from '../../io/service.ts';
import type { Request } from '../model/messages.ts';

/** What IO thread 0 asks of a broker's core, beyond what it asks of any core. */
export interface MemberCore extends Core<Request> {
  /** Takes a socket from the replication listener. */
  adoptPeer(socket: Socket): void;
  /** Takes the role that the shard's record gives this member. */
  assign(record: ShardRecord): void;
  sampleReplicas(): ReplicaLoad[];
  /** Hands over the master's role. This is the first step of a shutdown, before the front ends drain. */
  leave(): Promise<void>;
}
