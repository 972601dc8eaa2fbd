import { expect, test } from 'vitest';
import { memoryJournal, messageWith } from '../../../test/support/memory-journal.ts';
import { REDRIVE_GROUP } from '../model/names.ts';
import { RecordType } from '../model/record.ts';
import { ensureSubscription } from './groups.ts';
import { OffsetCommits } from './offsets.ts';
import { ensureTopic } from './topics.ts';
import { findUnread } from './unread.ts';

const ACCESS = { check() {}, checkGroup() {}, user: 'client' };

function setUp(topic) {
  const { journal } = memoryJournal(() => 0);
  const [queue] = ensureTopic(journal, topic).queues;
  for (const body of ['a', 'b', 'c']) journal.append(RecordType.message, messageWith(body), queue, 0);
  const commit = (group, offset) =>
    new OffsetCommits(journal).commit({ group, topic, queueId: 0, offset }, ACCESS as never);
  return { journal, commit, unread: () => findUnread(journal.state) };
}

test('dead letters that another group has read keep their shard until they are redriven', () => {
  const topic = '%DLQ%billing';
  const { journal, commit, unread } = setUp(topic);

  commit('alerts', 3);

  expect(unread()).toEqual({
    unread: 3,
    holders: 'topic %DLQ%billing has dead letters that are not redriven or purged',
  });
  journal.record({ kind: 'subscription', group: REDRIVE_GROUP, topic, offsets: { 0: 3 } });
  expect(unread()).toEqual({ unread: 0, holders: undefined });
});

test('a group that has left a topic counts for it again once it moves its offset there', () => {
  const { journal, commit, unread } = setUp('orders');
  commit('fast', 3);
  commit('billing', 1);
  ensureSubscription(journal, 'billing', 'orders', 'Dropped');
  commit('billing', 1);
  expect(unread().unread).toBe(0);

  commit('billing', 2);

  expect(unread()).toEqual({ unread: 1, holders: 'group billing has not consumed topic orders' });
});
