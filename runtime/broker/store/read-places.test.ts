import { crc32 } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { toRecords } from '../model/delivery.ts';
import { RecordType, sealRecord } from '../model/record.ts';
import { BlockCache } from '../storage/block-cache.ts';
import { ReadPattern, readPlaces, totalBytes } from './read-places.ts';

const START = 5000;

/** Makes a file of records, whose reads end early at a bad page, as a disk's do. */
function fileOf(sizes: number[], idBytes: number) {
  const disk = Buffer.alloc(sizes.reduce((sum, size) => sum + idBytes + size, 0));
  let end = 0;
  const records = sizes.map((size, at) => {
    const position = end;
    const offset = START + (idBytes ? at * 7 : position);
    const bytes = disk.subarray(position + idBytes, (end += idBytes + size)).fill(at);
    if (idBytes) disk.writeDoubleBE(offset, position);
    sealRecord(bytes, offset, 1, RecordType.change);
    return { position, offset, bytes };
  });
  const file = {
    start: START,
    end: Infinity,
    idBytes,
    stableBytes: disk.length,
    badPage: Infinity,
    reads: 0,
    async read(position, into) {
      file.reads++;
      disk.copy(into.fill(0), 0, position, position <= file.badPage ? Math.min(file.badPage, end) : end);
    },
  };
  return { file, records };
}

function read(file, records, cache = new BlockCache(2 ** 22), pattern: ReadPattern = ReadPattern.queue) {
  const places = (part) => ({
    file,
    positions: part.map(({ position }) => position),
    sizes: part.map(({ bytes }) => bytes.length),
  });
  const wanted = [places(records.slice(0, 3)), places(records.slice(3))];
  return readPlaces(wanted, Buffer.alloc(totalBytes(wanted)), cache, pattern);
}

/** Returns the log offsets and a checksum, which compare faster than megabytes do. */
function summarize({ records, logOffsets }) {
  return { logOffsets, checksum: crc32(records) };
}

function summaryOf(records) {
  return summarize(toRecords(records));
}

describe.each([
  { kind: 'a segment', idBytes: 0 },
  { kind: 'a sorted file', idBytes: 8 },
])('in $kind', ({ idBytes }) => {
  test.each(Object.keys(ReadPattern))('records of all sizes come whole, by the pattern %s', async (name) => {
    const sizes = Array.from({ length: 600 }, (_, at) => (at % 97 === 0 ? 300_000 : 90 + ((at * at) % 9000)));
    const { file, records } = fileOf(sizes, idBytes);
    const cache = new BlockCache(2 ** 20);

    for (const step of [1, 2, 7, 50]) {
      const wanted = records.filter((_, at) => at % step === 0);
      for (const order of [wanted, wanted.toReversed()])
        expect(summarize(await read(file, order, cache, ReadPattern[name]))).toEqual(summaryOf(order));
    }
  });

  test('queues that lie interleaved share their reads', async () => {
    const { file, records } = fileOf(Array(1024).fill(1024), idBytes);
    const cache = new BlockCache(2 ** 22);

    for (let queueId = 0; queueId < 8; queueId++) {
      const queue = records.filter((_, at) => at % 8 === queueId);
      expect(summarize(await read(file, queue, cache))).toEqual(summaryOf(queue));
    }

    expect(file.reads).toBeLessThan(10);
  });

  test('a read ends before a damaged record, and has it once the file is repaired', async () => {
    const { file, records } = fileOf(Array(256).fill(1024), idBytes);
    const [cache, wanted] = [new BlockCache(2 ** 22), records.filter((_, at) => at % 2 === 0)];

    wanted[20]!.bytes[500]! ^= 1;
    const found = await read(file, wanted, cache);
    expect(summarize(found)).toEqual(summaryOf(wanted.slice(0, 20)));
    expect(found.damagedOffset).toBe(wanted[20]!.offset);

    wanted[20]!.bytes[500]! ^= 1;
    expect(summarize(await read(file, wanted, cache))).toEqual(summaryOf(wanted));
  });

  test('a page that cannot be read does not hide the sound records after it in its block', async () => {
    const { file, records } = fileOf(Array(256).fill(1024), idBytes);
    const wanted = records.filter((_, at) => at >= 100 && at % 2 === 0);
    file.badPage = 8192;

    expect(summarize(await read(file, wanted))).toEqual(summaryOf(wanted));
  });
});
