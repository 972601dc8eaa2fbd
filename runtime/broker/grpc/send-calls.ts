import { LRUCache } from 'lru-cache';
import { Refusal } from '../model/failure.ts';
import { HELD_BUNDLE_BYTES, MAX_BUNDLE_BYTES, bundleSends } from '../model/send-bundle.ts';
import type { Send } from '../model/send-bundle.ts';
import { CREATED_QUEUES } from '../model/topic-settings.ts';
import { HoldBack } from '../remoting/hold-back.ts';
import { ApiRefusal } from './api.ts';
import type { Gateway } from './gateway.ts';
import { JointCalls } from './joint-calls.ts';

const MAX_HELD_USERS = 1024;
const UNREPLICATED_CODES = {
  FlushTimeout: 'MASTER_PERSISTENCE_TIMEOUT',
  NoReplica: 'HA_NOT_AVAILABLE',
  ReplicaTimeout: 'SLAVE_PERSISTENCE_TIMEOUT',
};

interface Target {
  readonly user: string;
  readonly shard: string;
  readonly topic: string;
}

interface Place {
  readonly queueOffset: number;
  readonly logOffset: number;
}

/** Each send has one message. Only a message with a message group names its queue. */
export type SendCalls = JointCalls<Target, Send, Place>;

/** Joins sends into bundles. */
export function createSendCalls(gateway: Gateway): SendCalls {
  const holdBacks = new LRUCache<string, HoldBack>({ max: MAX_HELD_USERS, memoMethod: () => new HoldBack() });
  return new JointCalls<Target, Send, Place>({
    isAlike: (a, b) => a.user === b.user && a.shard === b.shard && a.topic === b.topic,
    maxBytes: ({ user }) => (holdBacks.get(user)?.cause ? HELD_BUNDLE_BYTES : MAX_BUNDLE_BYTES),
    mayGoLater: ({ queueId }) => queueId < 0,
    async run({ user, shard, topic }, sends, call) {
      // The sends to one queue are appended in one step if they follow one another.
      const order = sends.map((_, at) => at).sort((a, b) => sends[a]!.queueId - sends[b]!.queueId);
      const terms = { topic, createQueues: CREATED_QUEUES, maxRetries: undefined };
      const bundle = bundleSends(
        terms,
        order.map((at) => sends[at]!),
      );
      const to = { user, shard, call, bytes: bundle.records.length };
      const stored = await gateway.call('send', bundle, to);
      if (stored.heldBy) holdBacks.memo(user).note(stored);
      const { status, queueOffsets, logOffsets, refusals } = stored;
      const doubt =
        status === 'Acknowledged'
          ? undefined
          : new ApiRefusal(UNREPLICATED_CODES[status], 'the message may not be stored');
      const outcomes = Array<Place | Error>(sends.length);
      order.forEach((given, at) => {
        const refusal = refusals?.[at];
        outcomes[given] = refusal
          ? Refusal.of(refusal)
          : (doubt ?? { queueOffset: queueOffsets[at]!, logOffset: logOffsets[at]! });
      });
      return outcomes;
    },
  });
}
