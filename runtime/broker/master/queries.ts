import { MAX_BATCH } from '../../control/message-commands.ts';
import { hasKey, isKeyQueryDone, readableTopicOf } from '../features/queries.ts';
import { findTopic } from '../features/topics.ts';
import type { Delivery, KeyQuery } from '../model/client-calls.ts';
import { toDelivery } from '../model/delivery.ts';
import { Refusal } from '../model/failure.ts';
import type { Params, Result } from '../model/messages.ts';
import type { LoggedRecord } from '../model/record.ts';
import type { ShardStore } from '../store/shard-store.ts';
import type { CallContext } from './call-context.ts';

const PAGE_BYTES = 1024 * 1024;

/** Finds the newest messages that have the key. */
export function findByKey(store: ShardStore, query: KeyQuery, call: CallContext): Promise<Delivery> {
  call.access.check(store.state, 'subscribe', query.topic);
  const { id } = findTopic(store.state, query.topic);
  return call.deliver('Scan', async (admit) => {
    const found: LoggedRecord[] = [];
    const sofar = { count: 0, bytes: 0, reads: 0 };
    for await (const record of store.reader.withKey(id, query.key, query.fromMs, query.toMs)) {
      sofar.reads++;
      if (hasKey(record.bytes, id, query)) {
        sofar.count = found.push(record);
        sofar.bytes += record.bytes.length;
      }
      if (isKeyQueryDone(query, sofar)) break;
    }
    if (found.length === 0) throw new Refusal('NotFound', 'no message has this key in this range of time');
    // A client cannot ask for the rest of this answer, so it is admitted whole or not at all.
    return toDelivery(query.topic, admit(sofar.bytes) ? found : []);
  });
}

/** Finds a page of the messages that have the key, the newest first, from before the log offset `before`. */
export function lookUp(
  store: ShardStore,
  query: Params<'lookUp'>,
  call: CallContext,
): Promise<Result<'lookUp'>> {
  call.access.check(store.state, 'subscribe', query.topic);
  const { id } = findTopic(store.state, query.topic);
  return call.deliver('Scan', async (admit) => {
    const found: LoggedRecord[] = [];
    let [before, reads, bytes] = [query.before, 0, 0];
    for await (const record of store.reader.withKey(id, query.key, query.fromMs, query.toMs, before)) {
      const isWanted = hasKey(record.bytes, id, query);
      if (reads++ === MAX_BATCH || bytes >= PAGE_BYTES || (isWanted && !admit(record.bytes.length)))
        return { ...toDelivery(query.topic, found), before };
      before = record.offset;
      if (!isWanted) continue;
      found.push(record);
      bytes += record.bytes.length;
    }
    return toDelivery(query.topic, found);
  });
}

export function findByOffset(store: ShardStore, logOffset: number, call: CallContext): Promise<Delivery> {
  return call.deliver('Scan', async (admit) => {
    const record = await store.reader.messageAt(logOffset);
    const topic = readableTopicOf(store.state, logOffset, record, call.access);
    return toDelivery(topic, record && admit(record.bytes.length) ? [record] : []);
  });
}
