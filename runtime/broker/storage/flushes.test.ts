import { constants, readFileSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { newFolder, openReplica } from '../../../test/support/stored-shard.ts';
import { RecordType } from '../model/record.ts';
import { TrailingFlush } from './trailing-flush.ts';

const MIB = 2 ** 20;

async function openLog(flushEachWrite: boolean) {
  const replica = await openReplica(await newFolder());
  await replica.store.setFlushEachWrite(flushEachWrite);
  const { log } = replica.store;
  log.startEpoch(1, 'run');
  await log.sync();
  await using probe = await open(replica.folder);
  const handles = Object.getPrototypeOf(probe);
  const { writev, datasync } = handles;
  const calls: string[] = [];
  const disk = { held: Promise.resolve() as Promise<unknown> };
  onTestFinished(() => void vi.restoreAllMocks());
  vi.spyOn(handles, 'writev').mockImplementation(function (...values) {
    const flags = /^flags:\s+(\d+)/m.exec(readFileSync(`/proc/self/fdinfo/${this.fd}`, 'utf8'))![1];
    calls.push(Number.parseInt(flags, 8) & constants.O_DSYNC ? 'flushing write' : 'write');
    return writev.apply(this, values);
  });
  vi.spyOn(handles, 'datasync').mockImplementation(async function () {
    calls.push('flush');
    await disk.held;
    return datasync.call(this);
  });
  const write = async (bytes = 100) => {
    log.append(RecordType.barrier, bytes, () => undefined);
    await expect.poll(() => log.durableEnd, { interval: 1 }).toBe(log.end);
  };
  return { ...replica, log, calls, disk, write };
}

test('a log that flushes each write makes one system call for it', async () => {
  await using it = await openLog(true);

  await it.write();
  await it.write();

  expect(it.calls).toEqual(['flushing write', 'flushing write']);
});

test('a write that flushes itself is not used while an earlier one is unflushed', async () => {
  await using it = await openLog(false);
  await it.write();

  it.log.flushEachWrite = true;
  await it.write();
  await it.write();

  expect(it.calls).toEqual(['write', 'write', 'flush', 'flushing write']);
});

test('an unflushed log is written on beside its flush, and is marked as flushed only up to where that began', async () => {
  await using it = await openLog(false);
  const flush = Promise.withResolvers<void>();
  it.disk.held = flush.promise;
  vi.spyOn(performance, 'now').mockReturnValue(performance.now());
  await it.write();
  const { end } = it.log;
  it.store.tick();
  await expect.poll(() => it.calls).toContain('flush');

  await it.write();
  const markedMeanwhile = it.store.identity.flushedOffset;
  flush.resolve();

  expect(markedMeanwhile).toBe(0);
  await expect.poll(() => it.store.identity.flushedOffset).toBe(end);
});

test('an unflushed log begins a flush by itself once it has grown', async () => {
  await using it = await openLog(false);

  await it.write(3 * MIB);
  await it.write(3 * MIB);

  await expect.poll(() => it.calls).toEqual(['write', 'write', 'flush']);
});

test('writes wait for a trailing flush only once it is late, and for ever if it fails', async () => {
  const clock = vi.spyOn(performance, 'now').mockReturnValue(0);
  onTestFinished(() => clock.mockRestore());
  const flushes = [Promise.withResolvers<void>(), Promise.withResolvers<void>()];
  const promises = flushes.map(({ promise }) => promise);
  const trailing = new TrailingFlush(() => promises.shift()!);

  const slow = trailing.run();
  expect(trailing.overdue).toBeUndefined();
  clock.mockReturnValue(1000);
  expect(trailing.overdue).toBe(flushes[0].promise);
  flushes[0].resolve();
  await slow;
  expect(trailing.overdue).toBeUndefined();

  flushes[1].reject(new Error('EIO'));
  await expect(trailing.run()).rejects.toThrow('EIO');
  await expect(trailing.overdue).rejects.toThrow('EIO');
});
