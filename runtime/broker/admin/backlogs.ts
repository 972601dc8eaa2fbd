import type { Backlog } from '../../control/messages.ts';
import { isInternalGroup } from '../model/names.ts';
import type { Features } from '../master/features.ts';
import { isShared } from '../model/shard-state.ts';

/** Each takes a read of the log. */
const MAX_BACKLOGS = 64;

/** Queues where a group has messages left. If there are many, those whose offsets have stood still longest. */
export function findBacklogs({ store, offsets, clients }: Features): Promise<Backlog[]> {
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
      .map(async ({ name, queue, from, movedAtMs, puller, popper = '' }) => ({
        ...name,
        messages: queue.length - from,
        oldestAgeMs: Date.now() - ((await store.reader.storedAtMs(queue, from)) ?? Date.now()),
        stillForMs: performance.now() - movedAtMs,
        owner: groups.get(name.group)?.members.has(popper)
          ? popper
          : puller && clients.find(puller)?.heartbeat?.client.clientId,
      })),
  );
}
