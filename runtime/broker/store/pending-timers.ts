import TinyQueue from 'tinyqueue';
import type { Indexes } from '../index/indexes.ts';
import { TIMERS_KEY, TIMER_WORDS, unpackPlace } from '../index/lists.ts';
import type { Lists } from '../index/lists.ts';
import { compareDeferrals } from '../model/message-record.ts';
import type { Deferral } from '../model/message-record.ts';
import { compareTimers } from '../model/timer.ts';
import type { Timer } from '../model/timer.ts';
import type { LogFile } from '../storage/log-files.ts';

const TIMERS_PER_READ = 512;

/** Yields a file's timers that come after `after`, in order, a few at a time. */
export async function* timersIn(
  indexes: Indexes,
  file: LogFile,
  after: Deferral,
): AsyncGenerator<Timer[], undefined> {
  const lastDueMs = await indexes.lastDueMsOf(file);
  while (lastDueMs > 0 && lastDueMs >= after.dueMs) {
    const timers = await indexes.use(file, (lists) => readAfter(lists, after));
    if (timers.length === 0) return;
    after = timers.at(-1)!;
    yield timers;
  }
}

/** Returns the first timers of all the files that come after `after`, in order. */
export async function earliestTimers(
  indexes: Indexes,
  files: readonly LogFile[],
  after: Deferral,
  count: number,
): Promise<Timer[]> {
  const heads = new TinyQueue<{ timer: Timer; rest?: AsyncGenerator<Timer[], undefined> }>([], (a, b) =>
    compareTimers(a.timer, b.timer),
  );
  const draw = async (rest: AsyncGenerator<Timer[], undefined>): Promise<void> => {
    const { value: timers = [] } = await rest.next();
    for (const timer of timers) heads.push({ timer, rest: timer === timers.at(-1) ? rest : undefined });
  };
  for (const file of files) await draw(timersIn(indexes, file, after));
  const earliest = [];
  for (let head; earliest.length < count && (head = heads.pop());) {
    earliest.push(head.timer);
    if (head.rest) await draw(head.rest);
  }
  return earliest;
}

async function readAfter(lists: Lists, after: Deferral): Promise<Timer[]> {
  const list = await lists.list(TIMERS_KEY);
  const read = async (from: number, to: number): Promise<Timer[]> => {
    const words = await list.read(from * TIMER_WORDS, Math.min(list.length, to * TIMER_WORDS));
    return Array.from({ length: words.length / TIMER_WORDS }, (_, index) => {
      const at = index * TIMER_WORDS;
      const { position: topicId, size } = unpackPlace(words[at + 3]!);
      return { dueMs: words[at]!, id: words[at + 1]!, offset: words[at + 2]!, size, topicId };
    });
  };
  let low = 0;
  for (let high = list.length / TIMER_WORDS; low < high;) {
    const middle = (low + high) >>> 1;
    if (compareDeferrals((await read(middle, middle + 1))[0]!, after) <= 0) low = middle + 1;
    else high = middle;
  }
  return read(low, low + TIMERS_PER_READ);
}
