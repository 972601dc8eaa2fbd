import { randomBytes } from 'node:crypto';
import { expect, test } from 'vitest';
import { HistoryEntry } from '../../runtime/control/history.ts';
import { CALLS, HEALTHY, OUT_OF_CPU, record, withMethods } from '../../test/support/history.ts';
import { decodePoint, encodePoint } from './history-codec.ts';

const noise = (length) => randomBytes(length).toString('base64').slice(0, length);
const stored = (point) => decodePoint(HistoryEntry.parse(encodePoint(point)));

test('a point of 100 members with thousands of methods and a flood of events fits, with true totals', () => {
  const [point] = record(5000, (step, _, nowMs) => {
    for (let member = 0; member < 100; member++) {
      const names = Array.from({ length: 32 }, () => noise(200));
      step.addReport(`shop-${member}`, withMethods(names, OUT_OF_CPU), undefined, nowMs);
      step.addEvent({ type: 'Warning', reason: 'WorkerCrashed', message: noise(2000) }, nowMs);
    }
  });

  const { totals, findings, events, omittedEvents } = stored(point);

  expect(totals).toMatchObject({ members: 100, callsPerSecond: 100 * CALLS });
  expect(findings[0].cause).toBe('Cpu');
  expect(events.length).toBeGreaterThan(0);
  expect(events.length + omittedEvents).toBe(500);
});

test('a rare cause and a failing method are kept, however many others come first', () => {
  const [point] = record(5000, (step, _, nowMs) => {
    for (let member = 0; member < 20; member++)
      step.addReport(`shop-${member}`, OUT_OF_CPU, undefined, nowMs);
  });
  const rare = { cause: 'Spinning', evidence: 'hash (hash.ts:7) spins', remedy: 'mend it', frame: 'hash' };
  const methods = Array.from({ length: 30 }, (_, at) => ({
    ...point.methods[0],
    name: `m${at}`,
    failed: Number(at === 29),
  }));

  const kept = stored({ ...point, methods, findings: [...point.findings, rare] });

  expect([kept.findings.length, kept.findings.at(-1)]).toEqual([10, rare]);
  expect([kept.methods.length, kept.methods.at(-1).name]).toEqual([10, 'm29']);
});

test("a module's text stays on one line", () => {
  const [point] = record(5000, (step, _, nowMs) => {
    step.addReport('shop-0', HEALTHY, undefined, nowMs);
    step.addEvent({ type: 'Warning', reason: 'WorkerCrashed', message: 'a\nCause: \u001b[2Jb' }, nowMs);
  });

  expect(stored(point).events[0].message).toBe('a Cause: [2Jb');
});

test('a damaged entry is no point', () => {
  expect(decodePoint({ fromMs: 0, toMs: 1, data: 'AAAA' })).toBeUndefined();
});
