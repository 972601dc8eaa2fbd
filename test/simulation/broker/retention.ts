// Works out which messages retention was allowed to delete unread, from the settings alone.
import type { Copy } from './replicated-log.ts';
import { TOPIC } from './mix.ts';
import { Broken } from '../broken.ts';
import { START_OF_TIME_MS } from '../node/node-process.ts';
import type { World } from './world.ts';

/** With DropOldest, nothing unread goes while messages take less than this share of a limit. */
const CROWDED_SHARE = 0.5;
/** A state that the hog has filled takes about this much of the volume, in its snapshots and its checkpoint. */
const HOGGED_BYTES = 200_000;

/** Tells whether the message has been deleted by a rule that does not wait for consumers. */
export function wasLetGo({ mix, replicated, counts }: World, copy: Copy) {
  const expiry = replicated.lives.expiries.get(copy);
  if (!expiry) return false;
  const isOfTopic = copy.topic === TOPIC;
  if (isOfTopic && START_OF_TIME_MS + expiry.atMs - copy.storedAtMs >= (mix.topicRetentionMs ?? Infinity))
    return true;
  const limitBytes = (isOfTopic && mix.topicMaxBytes) || mix.sizeBytes - (mix.hasHog ? HOGGED_BYTES : 0);
  const wasCrowded = expiry.mostLiveBytes > CROWDED_SHARE * limitBytes || counts.fullDisk > 0;
  return mix.whenFull === 'DropOldest' && wasCrowded;
}

/** Every message that a group was never given must be counted as unread when it goes. */
export function checkLossesAreCounted({ mix, replicated, history, counts }: World) {
  if (mix.remakes) return;
  const gone = replicated.copies.filter((it) => it.topic === TOPIC && replicated.lives.expiries.has(it));
  const counted = replicated.lives.unreadByTopic.get(gone[0]?.topicId ?? -1) ?? 0;
  counts.expiredUnread = counted;
  for (const group of mix.groups) {
    const given = new Set(history.given.filter((it) => it.group === group).map((it) => it.logOffset));
    const missed = gone.filter(({ logOffset }) => !given.has(logOffset)).length;
    if (missed > counted)
      throw new Broken(
        'uncounted loss',
        `the group ${group} has missed ${missed} messages, and ${counted} are counted`,
      );
  }
}
