import { expect, test } from 'vitest';
import { Log } from '../storage/log.ts';
import { RecordType, sealRecord } from '../model/record.ts';
import { readExtents } from './read-extents.ts';

test('a page that cannot be read does not hide the sound records after it in its block', async () => {
  const [badPage, disk] = [8192, Buffer.alloc(1024 * 1024)];
  const extents = Array.from({ length: 32 }, (_, at) => ({ offset: 102_400 + at * 1024, size: 1024 }));
  for (const { offset, size } of extents)
    sealRecord(disk.subarray(offset, offset + size), offset, 1, RecordType.change);
  const readInto = async (from, into) =>
    void disk.copy(into.fill(0), 0, from, from <= badPage ? badPage : undefined);
  const log = new Log(
    { readInto } as never,
    { end: disk.length, epochs: [], cacheBytes: 2 ** 23 },
    {} as never,
  );

  expect(await readExtents(log, extents)).toHaveLength(32);
});
