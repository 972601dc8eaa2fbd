import { expect, test } from 'vitest';
import { PageCacheWatch } from './page-cache-watch.ts';

function setUp() {
  const disk = { reads: 0 };
  return { disk, watch: new PageCacheWatch(() => disk.reads) };
}

test('nothing counts as cached while the process reads from a disk, however seldom it is asked', () => {
  const { disk, watch } = setUp();
  expect(watch.isLikelyCached(0)).toBe(true);

  for (const nowMs of [10, 20, 5000, 90_000]) {
    disk.reads++;
    expect(watch.isLikelyCached(nowMs)).toBe(false);
  }

  const after = [10, 20, 30, 40].map((ms) => watch.isLikelyCached(90_000 + ms));
  expect(after).toEqual([false, false, false, true]);
});

test('a wait for the disk is followed by a pause 50 times as long', () => {
  const { disk, watch } = setUp();

  disk.reads++;
  watch.noteRead(1024, 0, 10);

  expect([509, 510].map((nowMs) => watch.isPaused(nowMs))).toEqual([true, false]);
});

test('one slow read with no disk behind it causes no pause, but two in a row do', () => {
  const { watch } = setUp();

  watch.noteRead(1024, 0, 10);
  watch.noteRead(1024, 10, 10.001);
  watch.noteRead(1024, 11, 12);
  expect(watch.isLikelyCached(12)).toBe(true);

  watch.noteRead(1024, 12, 13);
  expect(watch.isLikelyCached(13)).toBe(false);
});
