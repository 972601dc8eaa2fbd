import { logRetry } from '../features/retries.ts';
import type { Retry } from '../model/client-calls.ts';
import type { Clock } from '../model/clock.ts';
import { checkGroupName, deadLetterTopic, retryTopic } from '../model/names.ts';
import type { ShardStore } from '../store/shard-store.ts';
import type { CallContext } from './call-context.ts';
import type { LogJournal } from './log-journal.ts';
import type { Rates } from './rates.ts';
import type { SendRoom } from './send-room.ts';

interface Dependencies {
  readonly journal: LogJournal;
  readonly store: ShardStore;
  readonly clock: Clock;
  readonly rates: Rates;
  readonly sendRoom: SendRoom;
}

export async function retry(
  { journal, store, clock, rates, sendRoom }: Dependencies,
  request: Retry,
  call: CallContext,
): Promise<void> {
  const { group, logOffset } = request;
  checkGroupName(group);
  const groupBefore = journal.state.groups.get(group);
  const copy = async (): Promise<number> => {
    const record = await call.read('Read', () => store.reader.messageAt(logOffset));
    const outcome = logRetry(
      journal,
      { ...request, access: call.access, record, groupBefore, room: sendRoom },
      clock.wallMs(),
    );
    sendRoom.noteStored(retryTopic(group), record!.bytes.length);
    if (outcome === 'DeadLetter') rates.sent(deadLetterTopic(group), 1);
    return record!.bytes.length;
  };
  // A request of a few bytes copies up to 4 MiB.
  await call.metered(() => journal.move(copy, call.connection));
  await journal.acknowledged();
}
