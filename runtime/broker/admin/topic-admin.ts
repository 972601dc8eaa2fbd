import { Refusal } from '../model/failure.ts';
import { REDRIVE_GROUP } from '../model/names.ts';
import { recordDeletion } from '../master/deletions.ts';
import type { Features } from '../master/features.ts';
import type { Handlers } from '../master/master-parts.ts';
import { findTopic, setTopic } from '../features/topics.ts';
import { isShared } from '../model/shard-state.ts';

type TopicCalls = 'setTopic' | 'deleteTopic' | 'topicSettings' | 'queueRanges' | 'groupsOfTopic' | 'rate';

export function topicHandlers(parts: Features): Handlers<TopicCalls> {
  const { journal, store, settings, rates } = parts;
  const declared = (name: string): number | undefined =>
    settings().topics.find((topic) => topic.name === name)?.queues;
  return {
    async setTopic({ name, settings: wanted }, { access }) {
      access.check(journal.state, 'administer', name);
      const known = journal.state.topics.get(name)?.settings;
      if (
        declared(name) &&
        (wanted.writeQueues !== known?.writeQueues || wanted.readQueues !== known.readQueues)
      )
        throw new Refusal('Forbidden', `a Topic resource declares ${name}; change its spec.queues instead`);
      setTopic(journal, name, { ...known, ...wanted });
      await journal.acknowledged();
    },
    async deleteTopic({ name }, { access }) {
      access.check(journal.state, 'administer', name);
      if (declared(name))
        throw new Refusal('Forbidden', `a Topic resource declares ${name}; delete that first`);
      recordDeletion(parts, { kind: 'Topic', name });
      await journal.acknowledged();
    },
    topicSettings({ name }, { access }) {
      const { state } = store;
      if (name !== undefined) access.check(state, 'administer', name);
      return (name === undefined ? [...state.topics.values()] : [findTopic(state, name)])
        .filter((topic) => access.may(state, 'administer', topic.name))
        .map((topic) => ({ name: topic.name, settings: topic.settings }));
    },
    async queueRanges({ topic }, { access }) {
      access.check(store.state, 'administer', topic);
      const ranges = [];
      for (const queue of findTopic(store.state, topic).queues) {
        const { queueId, first, length } = queue;
        ranges.push({
          topic,
          queueId,
          first,
          length,
          lastStoredAtMs: (await store.reader.storedAtMs(queue, length - 1)) ?? 0,
        });
      }
      return ranges;
    },
    groupsOfTopic({ topic, onlyShared }, { access }) {
      access.check(store.state, 'administer', topic);
      return [...store.state.groups.values()]
        .filter(({ name, subscriptions }) => name !== REDRIVE_GROUP && subscriptions.has(topic))
        .filter(({ subscriptions }) => !onlyShared || isShared(subscriptions.get(topic)!))
        .map(({ name }) => name);
    },
    rate({ topic, group }, { access }) {
      access.check(store.state, 'administer', topic);
      return rates.of(topic, group);
    },
  };
}
