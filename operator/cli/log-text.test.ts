import { expect, test } from 'vitest';
import { isRoutine, parseEntry } from './log-entry.ts';
import { entryItem, entryText } from './log-text.ts';

const timeMs = new Date(2030, 0, 31, 9, 5, 7, 20).getTime();

function entryOf(line: string | object) {
  return parseEntry({ member: 'a-0', timeMs, text: typeof line === 'string' ? line : JSON.stringify(line) });
}

test.each([
  {
    what: "a call's line",
    line: { level: 30, time: 1, member: 'a-0', thread: 'worker-1', method: 'GET /a', n: [1], msg: 'hi' },
    text: 'INFO  hi method="GET /a" n=[1] thread=worker-1',
  },
  {
    what: 'a line of the access log',
    line: { level: 30, name: 'access', method: 'add', status: 200, durationMs: 1.5 },
    text: 'INFO  access method=add status=200 durationMs=1.5',
  },
  { what: "another logger's line", line: { level: 'WARNING', message: 'hi' }, text: 'WARN  hi' },
  { what: 'JSON with no level', line: '{"id": 7}', text: '{"id": 7}' },
  { what: 'a large integer', line: '{"level":50,"id":9007199254740993}', text: 'ERROR id=9007199254740993' },
  { what: 'an err that is no error', line: { level: 50, err: 'no', msg: 7 }, text: 'ERROR msg=7 err=no' },
  {
    what: 'a line that was cut',
    line: '{"level":50,"method":"add","msg":"ab',
    text: 'ERROR "msg":"ab method=add',
  },
  {
    what: 'escapes',
    line: { level: 30, msg: '\u001B[2J\r', '\u009B': '\u202E' },
    text: 'INFO  \\u001b[2J\\u000d \\u009b=\\u202e',
  },
  {
    what: "text that imitates another member's line",
    line: { level: 30, msg: 'hi\nb-0 | bye' },
    text: 'INFO  hi\na-0 |     b-0 | bye',
  },
])('shows $what', ({ line, text }) => {
  expect(entryText(entryOf(line), { nowMs: timeMs })).toBe(`a-0 | 09:05:07.020 ${text}`);
});

test('a line of another day has its date', () => {
  expect(entryText(entryOf('hi'), { nowMs: timeMs + 86_400_000 })).toBe('a-0 | 2030-01-31 09:05:07.020 hi');
});

test('an item has the member that really printed it, and exact integers', () => {
  const encode = (line: string) => entryItem(entryOf(line), { output: 'json' });

  expect(encode('{"member":"b-0","time":5,"id":9007199254740993}')).toBe(
    '{"member":"a-0","time":5,"id":9007199254740993}',
  );
  expect(JSON.parse(encode('plain'))).toEqual({ member: 'a-0', time: timeMs, msg: 'plain' });
});

test('a line that is nested too deeply to be encoded is given as text', () => {
  const entry = entryOf(`{"level":30,"a":${'['.repeat(30_000)}${']'.repeat(30_000)}}`);

  expect(entryText(entry, { nowMs: timeMs })).toContain(entry.text);
  expect(JSON.parse(entryItem(entry, { output: 'json' })).msg).toBe(entry.text);
  expect(entryItem(entry, { output: 'yaml' })).toContain('msg:');
});

test.each([
  { line: { level: 30, thread: 'supervisor' }, isHidden: true },
  { line: { level: 30, thread: 'io-0' }, isHidden: true },
  { line: { level: 40, thread: 'io-0' }, isHidden: false },
  { line: { level: 30, thread: 'io-1', name: 'access' }, isHidden: false },
  { line: { level: 30, thread: 'worker-0' }, isHidden: false },
  { line: { level: 30 }, isHidden: false },
])('$line is routine: $isHidden', ({ line, isHidden }) => {
  expect(isRoutine(entryOf(line))).toBe(isHidden);
});
