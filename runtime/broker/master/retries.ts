import type { Redriven } from '../../control/messages.ts';
import { logRedrive, planRedrive } from '../features/dead-letters.ts';
import { logRetry } from '../features/retries.ts';
import type { Retry } from '../model/client-calls.ts';
import type { Clock } from '../model/clock.ts';
import type { Params } from '../model/messages.ts';
import { checkGroupName, deadLetterTopic } from '../model/names.ts';
import type { ShardStore } from '../store/shard-store.ts';
import type { CallContext } from './call-context.ts';
import type { LogJournal } from './log-journal.ts';
import type { Rates } from './rates.ts';

const MAX_REDRIVEN_BYTES = 1024 * 1024;

interface Dependencies {
  readonly journal: LogJournal;
  readonly store: ShardStore;
  readonly clock: Clock;
  readonly rates: Rates;
}

export async function retry(
  { journal, store, clock, rates }: Dependencies,
  request: Retry,
  call: CallContext,
): Promise<void> {
  const { group, logOffset } = request;
  checkGroupName(group);
  const groupBefore = journal.state.groups.get(group);
  await journal.move(async () => {
    const record = await call.read('Read', () => store.reader.messageAt(logOffset));
    const outcome = logRetry(
      journal,
      { ...request, access: call.access, record, groupBefore },
      clock.wallMs(),
    );
    if (outcome === 'DeadLetter') rates.sent(deadLetterTopic(group), 1);
  }, call.connection);
  await journal.acknowledged();
}

/** Resolves to null if the shard does not know the group. */
export async function redrive(
  { journal, store, clock }: Dependencies,
  request: Params<'redrive'>,
): Promise<Redriven | null> {
  const queue = store.state.topics.get(deadLetterTopic(request.group))?.queues[0];
  if (!queue) return store.state.groups.has(request.group) ? { count: 0, left: 0, before: 0 } : null;
  const plan = planRedrive(journal.state, queue, request);
  const range = { from: plan.from, maxCount: plan.maxCount, maxBytes: MAX_REDRIVEN_BYTES };
  const records = plan.maxCount > 0 ? await store.reader.readQueue(queue, range) : [];
  const redriven = logRedrive(journal, plan, records, clock.wallMs());
  if (redriven.count > 0) await journal.acknowledged();
  return redriven;
}
