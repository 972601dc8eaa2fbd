import type { BrokerSettings } from '../../control/settings.ts';
import type { StageTimes } from '../../metrics/stages.ts';
import { appendPlain, appendSend, isPlain } from '../features/sends.ts';
import type { Appended, SendContext } from '../features/sends.ts';
import { drainingOf } from '../features/unread.ts';
import type { Clock } from '../model/clock.ts';
import { Overload, Refusal, toFailure } from '../model/failure.ts';
import type { Failure } from '../model/failure.ts';
import { footprint } from '../model/fill-limits.ts';
import type { MemoryPlan } from '../model/memory-plan.ts';
import { result } from '../model/messages.ts';
import { groupOfTopic } from '../model/names.ts';
import { joinOutcomes, splitBundle } from '../model/send-bundle.ts';
import type { SendBundle, Stored } from '../model/send-bundle.ts';
import type { ShardStore } from '../store/shard-store.ts';
import type { BrokerCall } from './broker-call.ts';
import type { Clients } from './clients.ts';
import type { LogJournal } from './log-journal.ts';
import type { Rates } from './rates.ts';
import { RoomWaits } from './room-waits.ts';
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
}

/** Appends each send that the shard can take now, and answers it once the replicas have it. */
export class Sends {
  readonly #parts: Dependencies;
  readonly #waits: RoomWaits;

  constructor(parts: Dependencies) {
    this.#parts = parts;
    this.#waits = new RoomWaits({
      clock: parts.clock,
      isRoomComing: (call) => parts.sendRoom.awaitsRoom(bundleOf(call).records.length, call.count),
      resume: (call) => this.#resume(call),
    });
  }

  send(bundle: SendBundle, call: BrokerCall): void {
    const { journal, sendRoom } = this.#parts;
    call.access.check(journal.state, 'publish', bundle.topic);
    const hasRoom = sendRoom.hasRoomForAll(bundle.topic, bundle.records.length);
    if (!this.#waits.hold(call, hasRoom)) this.#append(bundle, call, hasRoom);
  }

  /** Returns the sends that have not been appended. */
  end(): BrokerCall[] {
    return this.#waits.end();
  }

  #resume(call: BrokerCall): void {
    const bundle = bundleOf(call);
    try {
      this.#append(bundle, call, this.#parts.sendRoom.hasRoomForAll(bundle.topic, bundle.records.length));
    } catch (error) {
      call.answer(toFailure(error));
    }
  }

  /** With `hasRoom`, no send of the bundle needs a check of its own for space. */
  #append(bundle: SendBundle, call: BrokerCall, hasRoom: boolean): void {
    const parts = this.#parts;
    const { journal, clock, stages } = parts;
    const { access } = call;
    const { writable } = parts.replica;
    const settings = parts.settings();
    // A shard that is being removed still takes its consumers' retries.
    if (drainingOf(settings, parts.shardName) === 'Closed' && !groupOfTopic(bundle.topic))
      throw new Refusal('Unavailable', `${parts.shardName} is being removed, and takes no more sends`);
    checkShard(parts, writable);
    const context = { access, settings, nowMs: clock.wallMs(), draw: clock.random() };
    const stored =
      call.count === 1
        ? this.#appendOne(bundle, call, context, hasRoom)
        : (hasRoom && this.#appendTogether(bundle, call, context)) ||
          this.#appendEach(bundle, call, context, hasRoom);
    stages.append.record(clock.monotonicMs() - call.startedAt, call.count);
    if (!writable) call.answer(result({ ...stored, status: 'NoReplica' }));
    else if (stored.refusals?.every(Boolean)) call.answer(result(stored));
    else journal.answerOnceAcknowledged(call, stored);
  }

  /** Appends nothing unless every send is plain and can be taken. */
  #appendTogether(bundle: SendBundle, call: BrokerCall, context: SendContext): Stored | undefined {
    const { journal } = this.#parts;
    if (!isPlain(bundle)) return undefined;
    const outcome = orFailure(() => this.#note(appendPlain(journal, bundle, context), bundle, call));
    return 'status' in outcome ? outcome : undefined;
  }

  #appendEach(bundle: SendBundle, call: BrokerCall, context: SendContext, hasRoom: boolean): Stored {
    const outcomes = splitBundle(bundle).map((send) =>
      orFailure(() => this.#appendOne(send, call, { ...context, draw: this.#parts.clock.random() }, hasRoom)),
    );
    return joinOutcomes(bundle, outcomes);
  }

  #appendOne(send: SendBundle, call: BrokerCall, context: SendContext, hasRoom: boolean): Stored {
    const { journal, sendRoom } = this.#parts;
    const full = !hasRoom && sendRoom.check(send.topic, send.records.length, call.access.tenant?.name);
    if (full) throw new Refusal('Unavailable', full);
    return this.#note(appendSend(journal, send, context), send, call);
  }

  #note(
    { topic, queueIds, queueOffsets, logOffsets, producerGroup }: Appended,
    { records }: SendBundle,
    call: BrokerCall,
  ): Stored {
    // A producer may be asked about its transaction long before its first heartbeat, which can be 30 s away.
    if (producerGroup !== undefined) this.#parts.clients.addProducer(call, producerGroup);
    this.#parts.sendRoom.noteStored(topic, footprint({ records: logOffsets.length, bytes: records.length }));
    this.#parts.rates.sent(topic, logOffsets.length, records.length);
    return { status: 'Acknowledged', queueIds, queueOffsets, logOffsets };
  }
}

function bundleOf({ request }: BrokerCall): SendBundle {
  return request.operation as SendBundle;
}

function orFailure(append: () => Stored): Stored | Failure {
  try {
    return append();
  } catch (error) {
    if (error instanceof Refusal) return error.failure;
    throw error;
  }
}

function checkShard({ store, settings, memory, replica }: Dependencies, writable: boolean): void {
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
}
