import { expect, test } from 'vitest';
import { noticeColocation } from './notices.ts';
import { ready, toConditions } from './verdict.ts';

const member = (name, node, terminating = false) => ({ name, group: name[0], node, terminating });

test('only members of one shard that stay count as sharing a node', () => {
  const apart = [member('a0', 'n1'), member('a1', 'n2'), member('b0', 'n1'), member('a2', 'n1', true)];
  const unplaced = [member('a3', undefined), member('a4', undefined)];

  expect(noticeColocation([...apart, ...unplaced])).toMatchObject({ holds: false });
  expect(noticeColocation([...apart, member('a3', 'n2')])).toMatchObject({
    holds: true,
    message: expect.stringContaining('a1 and a3 share the node n2.'),
  });
});

test('a notice outlasts a reconcile that could not judge it', () => {
  const notices = [noticeColocation([member('a0', 'n1'), member('a1', 'n1')])];
  const conditions = toConditions(ready('Serving', ''), 1, undefined, new Date(0), { notices });

  const next = toConditions(ready('Serving', ''), 1, { observedGeneration: 1, conditions }, new Date());

  expect(next.at(-1)).toMatchObject({ type: 'Colocated', status: 'True' });
  expect(next).toEqual(conditions);
});
