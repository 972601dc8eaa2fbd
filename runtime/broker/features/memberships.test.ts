import { describe, expect, test } from 'vitest';
import { memoryJournal } from '../../../test/support/memory-journal.ts';
import { retryTopic } from '../model/names.ts';
import { subscriptionOf } from '../model/shard-state.ts';
import { Access } from './access.ts';
import { ensureSubscription } from './groups.ts';
import { Memberships } from './memberships.ts';
import { Subscriptions } from './subscriptions.ts';

const LATER_MS = 121_000;

/** The group has read the topic `old` and its own retries. */
function setUp() {
  const { journal } = memoryJournal(() => 0);
  const subscriptions = new Subscriptions(journal, 0);
  const memberships = new Memberships(journal, subscriptions, 0);
  for (const topic of ['old', retryTopic('tills')]) ensureSubscription(journal, 'tills', topic, 'Shared');
  const access = new Access('u', { publish: [], subscribe: ['*'], administer: [] });
  return {
    modeOf: (topic: string) => subscriptionOf(journal.state, 'tills', topic)?.mode,
    pop: (clientId: string, topic: string) =>
      subscriptions.classifierForPop({ group: 'tills', topic, clientId }, 0),
    beat: (clientId: string, topics: string[] | undefined, nowMs: number, expression = 'a = 1') => {
      const listed = topics?.map((topic) => ({ topic, language: 'Sql', expression, version: 0 }));
      memberships.popHeartbeat({ group: 'tills', clientId, subscriptions: listed }, access, nowMs);
    },
  };
}

describe('a group of consumers that pop', () => {
  test('lets go of a topic that none of them has listed for two minutes, but not of its retries', () => {
    const { beat, modeOf } = setUp();
    beat('a', ['new'], 0);
    expect(modeOf('old')).toBe('Shared');

    beat('a', ['new'], LATER_MS);

    expect([modeOf('old'), modeOf(retryTopic('tills'))]).toEqual(['Dropped', 'Shared']);
  });

  test('lets go of a topic that its member has read, once that strikes it from its list', () => {
    const { beat, pop, modeOf } = setUp();
    beat('a', ['old', 'new'], 0);
    pop('a', 'old');

    beat('a', ['new'], LATER_MS);

    expect(modeOf('old')).toBe('Dropped');
  });

  test.each([
    { who: 'lists it', topics: ['old'] },
    { who: 'lists it with a filter that is refused', topics: ['old'], expression: '(' },
    { who: 'has no list', topics: undefined },
    { who: 'has an empty list', topics: [] },
    { who: 'has read it without listing it', topics: ['new'], hasPopped: true },
  ])('keeps a topic for a member that $who', ({ topics, expression, hasPopped }) => {
    const { beat, pop, modeOf } = setUp();
    if (hasPopped) pop('b', 'old');

    for (const nowMs of [0, LATER_MS, 2 * LATER_MS]) {
      beat('b', topics, nowMs, expression);
      beat('a', ['new'], nowMs);
    }

    expect(modeOf('old')).toBe('Shared');
  });
});
