import { expect, test } from 'vitest';
import { toTime } from './wire.ts';

test.each([
  { what: 'a usual time', ms: 1_800_000_000_123, seconds: 1_800_000_000, nanos: 123e6 },
  { what: 'a time before 1970', ms: -1500, seconds: -2, nanos: 5e8 },
  { what: 'a time in nanoseconds', ms: 1.8e18, seconds: 253_402_300_799, nanos: 999e6 },
  { what: 'the least 64-bit number', ms: -(2 ** 63), seconds: -62_135_596_800, nanos: 0 },
])('$what becomes a valid Timestamp', ({ ms, seconds, nanos }) => {
  expect(toTime(ms)).toEqual({ seconds, nanos });
});
