// Compares each member's volume with the replicated log, once the shard is at rest.
import { Broken } from '../broken.ts';
import { checkNoLeak } from '../leaks.ts';
import type { Process } from './process.ts';
import type { World } from './world.ts';

/** The reserve and the small files may take this share of a volume. */
const SLACK_SHARE = 0.08;
/** A store with nothing to do changes no file for this long. */
const REST_MS = 300;

/** Every member must have every live message, byte for byte, whichever way it came by it. */
export async function checkCopies({ replicated, timeline, lostCopies }: World, process: Process) {
  const { host, store } = process;
  for (const copy of replicated.lives.live.filter((it) => !lostCopies.includes(it))) {
    const { topicId, queueId, queueOffset, logOffset: offset, bytes } = copy;
    // The shard's timers and checks go on, so a member may be a little behind.
    if (offset >= store.state.appliedOffset) return;
    const queue = store.state.topicsById.get(topicId)?.queues[queueId];
    const range = { from: queueOffset, maxCount: 1, maxBytes: 0 };
    const read = copy.isInQueue
      ? () => store.reader.readQueue(queue!, range)
      : () => store.reader.read([{ offset, size: bytes.length }]);
    const found = await process.run(read).then(([record]) => record, String);
    if (typeof found === 'object' && found.offset === offset && found.bytes.equals(bytes)) continue;
    // A member may learn of an expiry a moment before the replicated log shows it.
    await timeline.sleep(REST_MS);
    if (replicated.lives.isLive(copy))
      throw new Broken(
        'lost',
        `${host} reads at log offset ${offset}: ${typeof found === 'object' ? 'another record' : found}`,
      );
  }
}

/** Says which member still keeps the space of dead messages, if any does. */
export function findUnfreedSpace({ replicated, processes, mix, timeline }: World) {
  // A small record's index and frame are nearly as large as it is.
  const liveBytes = replicated.lives.live.reduce((sum, { bytes }) => sum + 1.5 * bytes.length + 200, 0);
  for (const { host, disk, store, filesChangedAtMs } of processes) {
    // Nothing after the last snapshot is freed.
    const tailBytes = 1.5 * (store.log.end - (store.state.snapshot?.start ?? 0));
    const boundBytes = liveBytes + SLACK_SHARE * mix.sizeBytes + tailBytes;
    if (disk.usedBytes > boundBytes)
      return `${host} uses ${disk.usedBytes} bytes, where ${boundBytes} would do`;
    if (timeline.nowMs - filesChangedAtMs < REST_MS) return `the files of ${host} never come to rest`;
  }
  return undefined;
}

export function checkFiles({ processes, lostCopies }: World) {
  for (const { host, disk, store } of processes) {
    checkNoLeak(disk, store);
    if (store.damage && lostCopies.length === 0) throw new Broken('not mended', `${host}: ${store.damage}`);
  }
}
