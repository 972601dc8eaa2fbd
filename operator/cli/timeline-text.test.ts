import { expect, test } from 'vitest';
import { CALLS, HEALTHY, MINUTE_MS, OUT_OF_CPU, record, START_MS } from '../../test/support/history.ts';
import { decodePoint, encodePoint } from '../control/history-codec.ts';
import { joinSpans, spanAt, toTimeline } from '../control/history-timeline.ts';
import { drawCauses, drawEvents, drawFigures, drawGaps } from './timeline-text.ts';

const minute = (count) => START_MS + count * MINUTE_MS;
const isIn = (ms, from, to) => ms >= from * MINUTE_MS && ms < to * MINUTE_MS;

/** The CPU is short in three stretches, with a lull of 5 s in the first. No operator runs from 9:40 to 9:44. */
const points = record(60 * MINUTE_MS, (step, ms, nowMs) => {
  const isShort = (isIn(ms, 10, 14) && !isIn(ms, 12, 12 + 1 / 12)) || isIn(ms, 38, 46) || isIn(ms, 58, 60);
  step.addReport('shop-0', isShort ? OUT_OF_CPU : HEALTHY, undefined, nowMs);
  step.addReport('shop-1', HEALTHY, undefined, nowMs);
  if (ms % 20_000 === 0) step.addEvent({ type: 'Normal', reason: 'Resized', message: `at ${ms}` }, nowMs);
})
  .filter(({ fromMs }) => !isIn(fromMs - START_MS, 40, 44))
  .map((point) => decodePoint(encodePoint(point)));
const timeline = toTimeline(points);

test('causes have their beginnings and ends, which a gap leaves unknown', () => {
  expect(drawCauses(timeline).match(/^Cause: .*/gm)).toEqual([
    'Cause: Cpu, from 09:10:00 to 09:14:00, on shop-0',
    'Cause: Cpu, from 09:38:00 until the gap at 09:40:00, on shop-0',
    'Cause: Cpu, from 09:44:00 or earlier to 09:46:00, on shop-0',
    'Cause: Cpu, from 09:58:00 and still at 10:00:00, on shop-0',
  ]);
  expect(drawGaps(timeline)).toEqual(['Gap: nothing is kept from 09:40:00 to 09:44:00.']);
});

test('a cause is told in the fullest words that any point had', () => {
  const saying = (evidence, at) => ({
    ...points[at],
    findings: [{ cause: 'Workers', evidence, remedy: '' }],
  });

  const { causes } = toTimeline(['busy', 'busy in hash (hash.ts:7)', 'busy'].map(saying));

  expect(causes).toMatchObject([{ evidence: 'busy in hash (hash.ts:7)' }]);
});

test('an hour is drawn in rows of two minutes', () => {
  const lines = drawFigures(timeline).split('\n');

  expect(lines).toHaveLength(1 + 28 + 1 + 1);
  expect(lines[5]).toMatch(new RegExp(`^09:08:00 +${2 * CALLS} .* 30/1/1$`));
  expect(lines[6]).toMatch(/^09:10:00 .* Cpu$/);
  expect(lines[21]).toMatch(/^09:40:00 +\(gap\)$/);
});

test('of many events the latest are shown, and the rest are counted', () => {
  const lines = drawEvents(timeline).split('\n');

  expect([lines[1], lines.at(-1)]).toEqual([
    expect.stringContaining('68 earlier events'),
    '09:59:40  Resized  at 3580000',
  ]);
});

test.each([
  ['before the first point', minute(-1), minute(60), undefined],
  ['in a point', minute(10) + 1, minute(60), minute(10)],
  ['in the gap', minute(42), minute(60), undefined],
  ['in the step that is still open', minute(60) + 3000, minute(60) + 4000, minute(60) - 5000],
  ['after the last operator stopped', minute(61), minute(62), undefined],
])('a moment %s', (_, atMs, nowMs, fromMs) => {
  expect(spanAt(points, atMs, nowMs)?.fromMs).toBe(fromMs);
});

test('what is kept is told as stretches', () => {
  expect(joinSpans(points)).toEqual([
    { fromMs: minute(0), toMs: minute(40) },
    { fromMs: minute(44), toMs: minute(60) },
  ]);
});
