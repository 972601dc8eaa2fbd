import { expect, test } from 'vitest';
import { parseEntry } from './log-entry.ts';
import { type FilterOptions, matches, readFilter } from './log-filter.ts';

const ID = '4bf92f3577b34da6a3ce929d0e0e4736';
const NOW_MS = 100_000;

test.each<[FilterOptions, string, boolean]>([
  [{ trace: ID.toUpperCase() }, `{"traceId":"${ID}"}`, true],
  [{ trace: `00-${ID}-00f067aa0ba902b7-01` }, `{"trace_id":"${ID}"}`, true],
  [{ trace: ID }, `{"traceId":"${'1'.repeat(32)}"}`, false],
  [{ trace: ID }, `in trace ${ID}`, true],
  [{ level: 'info' }, 'plain', true],
  [{ level: 'warn' }, 'plain', false],
  [{ level: 'warn' }, '{"level":"error"}', true],
  [{ level: 'warn', method: ['a', 'b'] }, '{"level":40,"method":"b"}', true],
  [{ level: 'warn', method: ['a', 'b'] }, '{"level":40,"method":"ab"}', false],
  [{ member: ['a-1'] }, 'plain', false],
  [{ since: '10s' }, 'plain', true],
  [{ since: '9s' }, 'plain', false],
])('%j on %s gives %s', (options, text, isMatch) => {
  const entry = parseEntry({ member: 'a-0', timeMs: NOW_MS - 10_000, text });

  expect(matches(readFilter(options, NOW_MS), entry)).toBe(isMatch);
});

test('a bad trace or time names its option', () => {
  expect(() => readFilter({ trace: ID.slice(1) }, NOW_MS)).toThrow(/^--trace: /);
  expect(() => readFilter({ since: '10' }, NOW_MS)).toThrow(/^--since: /);
});
