import type { BrokerSettings } from '../../control/settings.ts';
import { checkMayDeclare, checkMayDeleteTopic, updateTopic } from '../features/administration.ts';
import { REDRIVE_GROUP } from '../model/names.ts';
import { recordDeletion } from '../features/deletions.ts';
import type { LogJournal } from '../master/log-journal.ts';
import type { ShardStore } from '../store/shard-store.ts';
import type { Clock } from '../model/clock.ts';
import type { Retention } from '../master/retention.ts';
import type { Rates } from '../master/rates.ts';
import type { Memberships } from '../features/memberships.ts';
import type { Handlers } from '../master/call-context.ts';
import { findTopic } from '../features/topics.ts';
import { isShared } from '../model/shard-state.ts';

export interface TopicAdminDependencies {
  readonly journal: LogJournal;
  readonly store: ShardStore;
  readonly clock: Clock;
  readonly rates: Rates;
  readonly memberships: Memberships;
  readonly retention: Retention;
  readonly settings: () => BrokerSettings;
}

type TopicCalls = 'setTopic' | 'deleteTopic' | 'topicSettings' | 'queueRanges' | 'groupsOfTopic' | 'rate';

export function topicHandlers(parts: TopicAdminDependencies): Handlers<TopicCalls> {
  const { journal, store, settings, rates, memberships, clock } = parts;
  return {
    async setTopic(request, { access }) {
      access.check(journal.state, 'administer', request.name);
      checkMayDeclare(access, 'Topic');
      updateTopic(journal, request, settings());
      await journal.acknowledged();
    },
    async deleteTopic({ name }, { access }) {
      access.check(journal.state, 'administer', name);
      checkMayDeleteTopic(name, settings());
      recordDeletion(journal, memberships, { kind: 'Topic', name }, clock.monotonicMs());
      await journal.acknowledged();
    },
    topicSettings({ name }, { access }) {
      const { state } = store;
      if (name !== undefined) access.check(state, 'administer', name);
      return (name === undefined ? [...state.topics.values()] : [findTopic(state, name)])
        .filter((topic) => access.may(state, 'administer', topic.name))
        .map((topic) => ({ name: topic.name, settings: topic.settings }));
    },
    async queueRanges({ topic }, call) {
      call.access.check(store.state, 'administer', topic);
      const ranges = [];
      for (const queue of findTopic(store.state, topic).queues) {
        const { queueId, first, length } = queue;
        ranges.push({
          topic,
          queueId,
          first,
          length,
          lastStoredAtMs: (await call.read('Read', () => store.reader.storedAtMs(queue, length - 1))) ?? 0,
        });
      }
      return ranges;
    },
    groupsOfTopic({ topic, onlyShared }, { access }) {
      access.check(store.state, 'administer', topic);
      return [...store.state.groups.values()]
        .filter(({ name, subscriptions }) => name !== REDRIVE_GROUP && subscriptions.has(topic))
        .filter(({ subscriptions }) => !onlyShared || isShared(subscriptions.get(topic)!))
        .map(({ name }) => name)
        .filter((name) => access.mayUseGroup(store.state, 'subscribe', name));
    },
    rate({ topic, group }, { access }) {
      access.check(store.state, 'administer', topic);
      if (group !== undefined) access.checkGroup(store.state, 'subscribe', group);
      return rates.of(topic, group);
    },
  };
}
