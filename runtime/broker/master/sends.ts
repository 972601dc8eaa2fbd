import type { BrokerSettings } from '../../control/settings.ts';
import type { StageTimes } from '../../metrics/stages.ts';
import { appendSend, measureMessages } from '../features/sends.ts';
import { drainingOf } from '../features/unread.ts';
import type { Send, Stored } from '../model/client-calls.ts';
import type { Clock } from '../model/clock.ts';
import { Overload, Refusal } from '../model/failure.ts';
import type { MemoryPlan } from '../model/memory-plan.ts';
import { result } from '../model/messages.ts';
import { groupOfTopic } from '../model/names.ts';
import type { ShardStore } from '../store/shard-store.ts';
import type { BrokerCall } from './broker-call.ts';
import type { Clients } from './clients.ts';
import type { LogJournal } from './log-journal.ts';
import type { Rates } from './rates.ts';
import type { SendRoom } from './send-room.ts';

interface Dependencies {
  readonly shardName: string;
  readonly journal: LogJournal;
  readonly store: ShardStore;
  readonly replica: { readonly writable: boolean; readonly isAlone: boolean };
  readonly clock: Clock;
  readonly memory: MemoryPlan;
  readonly stages: StageTimes;
  readonly rates: Rates;
  readonly clients: Clients;
  readonly sendRoom: SendRoom;
  readonly settings: () => BrokerSettings;
  /** Says what keeps the oldest messages from being deleted. */
  readonly holder: () => string | undefined;
}

/** Appends each send that the shard can take now, and answers it once the replicas have it. */
export class Sends {
  readonly #parts: Dependencies;

  constructor(parts: Dependencies) {
    this.#parts = parts;
  }

  send(request: Send, call: BrokerCall): void {
    const parts = this.#parts;
    const { journal, clock, rates, stages } = parts;
    const { access } = call;
    const { writable } = parts.replica;
    const settings = parts.settings();
    access.check(journal.state, 'publish', request.topic);
    // A shard that is being removed still takes its consumers' retries.
    if (drainingOf(settings, parts.shardName) === 'Closed' && !groupOfTopic(request.topic))
      throw new Refusal('Unavailable', `${parts.shardName} is being removed, and takes no more sends`);
    checkShard(parts, writable, measureMessages(request.messages));
    const context = { access, settings, nowMs: clock.wallMs(), draw: clock.random() };
    const { topic, queueId, queueOffset, logOffsets, producerGroup } = appendSend(journal, request, context);
    // A producer may be asked about its transaction long before its first heartbeat, which can be 30 s away.
    if (producerGroup !== undefined) parts.clients.addProducer(call, producerGroup);
    rates.sent(topic, logOffsets.length);
    stages.append.record(clock.monotonicMs() - call.startedAt);
    const stored: Stored = {
      status: writable ? 'Acknowledged' : 'NoReplica',
      queueId,
      queueOffset,
      logOffsets,
    };
    if (writable) journal.answerOnceAcknowledged(call, stored);
    else call.answer(result(stored));
  }
}

function checkShard(
  { store, settings, sendRoom, memory, holder, replica }: Dependencies,
  writable: boolean,
  bytes: number,
): void {
  const { replication } = settings();
  const { end, durableEnd } = store.log;
  if (!writable && replication.onTimeout === 'Error') {
    const cause = `too few replicas are in sync for a quorum (spec.replication.minInSync is ${replication.minInSync})`;
    throw new Refusal(
      'Unavailable',
      `SLAVE_NOT_AVAILABLE: ${cause}; the message was not stored`,
      replica.isAlone,
    );
  }
  if (end - durableEnd > memory.unwritten) throw new Overload("the master's disk is not keeping up");
  const full = sendRoom.check(bytes);
  if (full)
    throw new Refusal('Unavailable', [`the disk is full: ${full}`, holder()].filter(Boolean).join('; '));
}
