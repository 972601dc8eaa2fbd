// Real stores that copy from one another, with calls in the place of links.
import { readFile, readdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, onTestFinished, vi } from 'vitest';
import { meetingPoint } from '../../runtime/broker/replication/epochs.ts';
import { newFolder, openReplica, openShard } from './stored-shard.ts';

export const COUNT = 400;
const bodyOf = (at) => `kept ${at} `.padEnd(300, '.');
export const KEPT = Array.from({ length: COUNT }, (_, at) => bodyOf(at));

/** Interleaves a topic that stays with one that can be deleted, over several segments. */
export async function fill(shard, from = 0, to = COUNT) {
  if (from === 0) for (const name of ['kept', 'bulk', 'other']) shard.addTopic(name);
  for (let at = from; at < to; at++) {
    shard.send('kept', 0, bodyOf(at));
    shard.send('bulk', 0, 'x'.repeat(700));
  }
  shard.send('other', 0, 'bystander');
  await shard.apply();
}

export async function freeBulk(shard) {
  shard.expire('bulk', 0, shard.appendedQueue('bulk').length);
  await shard.reclaim();
}

export function connect({ store }, peers, { isComplete = true } = {}) {
  store.backfiller.peers = () => peers.map((peer) => (request) => peer.store.pages.read(request));
  store.repairs.copies = {
    isComplete,
    async *fetch(offset) {
      for (const peer of peers) yield await peer.store.reader.copyFrom(offset);
    },
  };
}

/** Brings the follower's log up to the master's, as a link would, and returns where they met. */
export async function follow(follower, master) {
  const [{ store }, { log, repairs }] = [follower, master.store];
  const point = meetingPoint(log, store.log, { isNeeded: false, replicatedOffset: log.end, forcedEpoch: 0 });
  if (point.skip) store.skip(point.skip);
  while (store.log.end < log.end) store.log.appendCopied(await repairs.readRecords(store.log.end, log.end));
  await follower.apply();
  return point;
}

export async function backfill({ store }) {
  await expect
    .poll(() => store.backfiller.run().then(() => store.log.awaitsBackfill), { interval: 5 })
    .toBe(false);
}

export const filesOf = async ({ folder }) =>
  (await readdir(join(folder, 'log'))).map((name) => join(folder, 'log', name));

export async function rot(replica, text, before = 0) {
  for (const path of await filesOf(replica)) {
    const bytes = await readFile(path);
    const at = bytes.indexOf(text);
    if (at >= 0) return writeFile(path, bytes.fill('?', at - before, at + 1));
  }
  throw new Error(`no file has ${text}`);
}

/** Moves the clock that retries go by. */
export function passTime(ms) {
  const now = performance.now.bind(performance);
  // With fractions, the difference of two readings could be rounded to just under `ms`.
  const nowMs = Math.ceil(now()) + ms;
  const spy = vi.spyOn(performance, 'now').mockReturnValue(nowMs);
  onTestFinished(() => spy.mockRestore());
}

/** Returns the folders of two members with the same log, and the master's files rewritten if asked. */
export async function twoFolders({ isRewritten }) {
  await using master = await openShard(await newFolder());
  await using follower = await openReplica(await newFolder());
  await fill(master);
  master.journal.snapshot();
  await master.apply();
  await follow(follower, master);
  if (isRewritten) await freeBulk(master);
  return [master.folder, follower.folder];
}
