import { expect, test } from 'vitest';
import { applyChange } from '../state/changes.ts';
import { emptyState } from '../model/shard-state.ts';
import { findDeleted } from './rejoin.ts';
import { withQueues } from '../model/topic-settings.ts';

test('a shard that comes back keeps unread messages, and what it has made since', () => {
  const state = emptyState();
  const add = (name, messages, read) => {
    applyChange(state, { kind: 'topic', name, settings: withQueues(1) });
    state.topics.get(name).queues[0].length = messages;
    applyChange(state, { kind: 'subscription', group: `of-${name}`, topic: name, offsets: { 0: read } });
  };
  add('lasting', 2, 2);
  add('read', 2, 2);
  add('unread', 2, 1);
  state.appliedOffset = 11;
  add('new', 0, 0);

  const topics = ['read', 'unread', 'new', 'unknown'].map((name) => ({ kind: 'Topic', name }));
  const groups = ['of-read', 'of-new'].map((name) => ({ kind: 'ConsumerGroup', name }));

  expect(findDeleted(state, { removedAt: 10, deleted: [...topics, ...groups] })).toEqual([
    topics[0],
    groups[0],
  ]);
});
