import type { TransactionEnd } from '../model/client-calls.ts';
import type { Operation } from '../model/messages.ts';
import { findProperty, withProperties } from '../model/properties.ts';
import { bundleOne } from '../model/send-bundle.ts';
import type { Send, SendTerms, Stored } from '../model/send-bundle.ts';
import { decodeBatch } from './batch-body.ts';
import { REGION, codec, messageId } from './codec.ts';
import type { Codecs, ClientEnd, AdvertisedShard } from './codec.ts';
import { RequestCode, ResponseCode, TEMPLATE_TOPIC } from './codes.ts';
import { atLeast, boolean, integer, invalid, optionalCount, text } from './fields.ts';
import type { Command, Content } from './frame.ts';
import { formatAddress } from './host.ts';

/**
 * A batch is bounded because a master appends it in one turn, and is replaced if it is silent for long. Clients give
 * each message an id, so their batches reach the size limit of a send before this count.
 */
const MAX_BATCH_MESSAGES = 65_536;

const SEND_FIELDS = {
  topic: 'topic',
  template: 'defaultTopic',
  createQueues: 'defaultTopicQueueNums',
  queueId: 'queueId',
  systemFlag: 'sysFlag',
  bornAtMs: 'bornTimestamp',
  flag: 'flag',
  properties: 'properties',
  reconsumeTimes: 'reconsumeTimes',
  maxRetries: 'maxReconsumeTimes',
  batch: 'batch',
};
const COMPACT_SEND_FIELDS: typeof SEND_FIELDS = {
  topic: 'b',
  template: 'c',
  createQueues: 'd',
  queueId: 'e',
  systemFlag: 'f',
  bornAtMs: 'g',
  flag: 'h',
  properties: 'i',
  reconsumeTimes: 'j',
  maxRetries: 'l',
  batch: 'm',
};

const STORED_CODES: Record<Stored['status'], number> = {
  Acknowledged: ResponseCode.success,
  FlushTimeout: ResponseCode.flushDiskTimeout,
  NoReplica: ResponseCode.slaveNotAvailable,
  ReplicaTimeout: ResponseCode.flushSlaveTimeout,
};
const OUTCOMES: Record<number, TransactionEnd['outcome']> = { 8: 'Commit', 12: 'Rollback' };

const compactSend = codec(
  (request, client) => ({ type: 'send', ...bundleOne(readSend(request, COMPACT_SEND_FIELDS, client)) }),
  writeStored,
);

export const PRODUCER_CODECS: Codecs = {
  [RequestCode.send]: codec(
    (request, client) => ({ type: 'send', ...bundleOne(readSend(request, SEND_FIELDS, client)) }),
    writeStored,
  ),
  [RequestCode.sendCompact]: compactSend,
  [RequestCode.sendBatch]: compactSend,
  [RequestCode.sendReply]: codec(
    (request, client, shard) => readReply(request, SEND_FIELDS, client, shard),
    writeReplied,
  ),
  [RequestCode.sendReplyCompact]: codec(
    (request, client, shard) => readReply(request, COMPACT_SEND_FIELDS, client, shard),
    writeReplied,
  ),
  [RequestCode.endTransaction]: codec(({ fields }) => ({
    type: 'endTransaction',
    producerGroup: text(fields, 'producerGroup'),
    id: atLeast(0, fields, 'commitLogOffset'),
    outcome: OUTCOMES[integer(fields, 'commitOrRollback')] ?? 'Unknown',
  })),
};

function readSend(
  { fields, body }: Command,
  names: typeof SEND_FIELDS,
  { bornHost }: ClientEnd,
): SendTerms & Send {
  const entries = boolean(fields, names.batch)
    ? decodeBatch(body, MAX_BATCH_MESSAGES)
    : [{ body, flag: integer(fields, names.flag, 0), properties: fields[names.properties] ?? '' }];
  if (!entries) throw invalid('the body is not a batch of messages');
  if (entries.length > MAX_BATCH_MESSAGES)
    throw invalid(`a batch has at most ${MAX_BATCH_MESSAGES} messages`);
  const systemFlag = integer(fields, names.systemFlag, 0);
  const bornAtMs = integer(fields, names.bornAtMs, 0);
  const reconsumeTimes = integer(fields, names.reconsumeTimes, 0);
  const askedQueues =
    fields[names.template] === TEMPLATE_TOPIC.name ? integer(fields, names.createQueues, 0) : 0;
  return {
    topic: text(fields, names.topic),
    queueId: integer(fields, names.queueId),
    createQueues: Math.min(askedQueues, TEMPLATE_TOPIC.queues),
    maxRetries: optionalCount(fields, names.maxRetries),
    messages: entries.map((entry) => ({
      body: entry.body,
      properties: withoutCluster(entry.properties),
      flag: entry.flag,
      systemFlag,
      bornAtMs,
      bornHost,
      reconsumeTimes,
    })),
  };
}

/** A message passed on from another cluster must get this one's name, by which replies find their topic. */
function withoutCluster(properties: string): string {
  return properties.includes('CLUSTER\u0001')
    ? withProperties(properties, { CLUSTER: undefined })
    : properties;
}

function readReply(
  request: Command,
  names: typeof SEND_FIELDS,
  client: ClientEnd,
  shard: AdvertisedShard,
): Operation<'reply'> {
  const { topic, messages } = readSend(request, names, client);
  const { body, flag, systemFlag, bornAtMs } = messages[0]!;
  const properties = messages[0]!.properties as string;
  const clientId = findProperty(properties, 'REPLY_TO_CLIENT');
  if (!clientId) throw invalid('a reply needs the property REPLY_TO_CLIENT');
  const numbers = { flag, sysFlag: systemFlag, bornTimestamp: bornAtMs, storeTimestamp: Date.now() };
  const unused = {
    producerGroup: 'reply',
    defaultTopic: TEMPLATE_TOPIC.name,
    defaultTopicQueueNums: '1',
    queueId: '0',
  };
  const fields = {
    ...unused,
    ...Object.fromEntries(Object.entries(numbers).map(([name, value]) => [name, String(value)])),
    topic,
    properties,
    bornHost: client.address,
    storeHost: formatAddress(shard.settings.shards.find(({ name }) => name === shard.shardName)!.address),
  };
  return { type: 'reply', clientId, message: { code: RequestCode.pushReply, fields, body } };
}

function writeReplied(_: void, request: Command, shard: AdvertisedShard): Content {
  return writeStored(
    { status: 'Acknowledged', queueIds: [0], queueOffsets: [0], logOffsets: [0] },
    request,
    shard,
  );
}

function writeStored(
  { status, queueIds: [queueId], queueOffsets: [queueOffset], logOffsets }: Stored,
  { language }: Command,
  shard: AdvertisedShard,
): Content {
  const msgId = logOffsets.map((offset) => messageId(shard, offset)).join(',');
  const fields = { msgId, queueId: String(queueId), queueOffset: String(queueOffset) };
  // The Java client assumes these fields, while the Go client traces nothing without them.
  const tracing = language === 'JAVA' ? undefined : { TRACE_ON: 'true', MSG_REGION: REGION };
  return { code: STORED_CODES[status], fields: tracing ? { ...fields, ...tracing } : fields };
}
