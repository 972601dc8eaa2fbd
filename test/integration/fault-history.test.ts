import { expect, test } from 'vitest';
import { findViolations } from '../faults/history.ts';

test('the history checker names each kind of broken promise', () => {
  const history = {
    acknowledged: new Map([
      ['kept', { queueId: 0, queueOffset: 0 }],
      ['moved', { queueId: 0, queueOffset: 1 }],
    ]),
    consumed: [{ body: 'seen', queueId: 0, queueOffset: 2 }],
    promised: new Set(['timer@9', 'committed']),
    rolledBack: new Set(['undone']),
    offsets: [
      { answer: 1, atLeast: 2 },
      { answer: 2, atLeast: 2 },
    ],
    pops: [
      { body: 'kept', queueOffset: 0, attempt: 1, wasSettled: false },
      { body: 'kept', queueOffset: 0, attempt: 1, wasSettled: false },
      { body: 'undone', queueOffset: 1, attempt: 2, wasSettled: true },
      { body: 'ghost', queueOffset: 2, attempt: 1, wasSettled: false },
    ].map((pop) => ({ ...pop, queueId: 0 })),
  };
  const queue = ['kept', 'undone', 'moved', 'timer@9'].map((body) => ({ body, storedAtMs: 5 }));

  expect(findViolations(history, [queue]).map((line) => line.split(':')[0])).toEqual([
    'lost',
    'consumed and gone',
    'consumed and gone',
    'never delivered',
    'rolled back and delivered',
    'early',
    'offset went back',
    'never popped',
    'popped after its ack',
    'popped twice',
  ]);
});
