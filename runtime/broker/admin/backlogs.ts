import type { Backlog } from '../../control/messages.ts';
import { isInternalGroup } from '../model/names.ts';
import type { ShardStore } from '../store/shard-store.ts';
import type { Clock } from '../model/clock.ts';
import type { Offsets } from '../master/offsets.ts';
import type { Clients } from '../master/clients.ts';
import { isShared } from '../model/shard-state.ts';

/** Each backlog takes a read of the log, for the age of its oldest message. */
const MAX_BACKLOGS = 64;

interface Dependencies {
  readonly store: ShardStore;
  readonly clock: Clock;
  readonly offsets: Offsets;
  readonly clients: Clients;
}

/**
 * Returns the queues where a group has messages left. Of many, it keeps those whose offsets have stood still longest.
 */
export function findBacklogs({ store, offsets, clients, clock }: Dependencies): Promise<Backlog[]> {
  const { wallMs, monotonicMs } = clock.now();
  const { topics, groups } = store.state;
  const ofApplications = [...groups.values()].filter(({ name }) => !isInternalGroup(name));
  const behind = ofApplications.flatMap(({ name: group, subscriptions }) =>
    [...subscriptions]
      .filter(([, subscription]) => isShared(subscription))
      .flatMap(([topic, subscription]) =>
        (topics.get(topic)?.queues ?? []).flatMap((queue) => {
          const from = Math.max(subscription.offsets[queue.queueId] ?? Infinity, queue.first);
          const name = { group, topic, queueId: queue.queueId };
          return from < queue.length ? [{ name, queue, from, ...offsets.activity(name) }] : [];
        }),
      ),
  );
  return Promise.all(
    behind
      .sort((a, b) => a.movedAtMs - b.movedAtMs)
      .slice(0, MAX_BACKLOGS)
      .map(async ({ name, queue, from, movedAtMs, pullerId = 0, popper = '' }) => ({
        ...name,
        messages: queue.length - from,
        oldestAgeMs: wallMs - ((await store.reader.storedAtMs(queue, from)) ?? wallMs),
        stillForMs: monotonicMs - movedAtMs,
        owner: groups.get(name.group)?.members.has(popper)
          ? popper
          : clients.find(pullerId)?.heartbeat?.client.clientId,
      })),
  );
}
