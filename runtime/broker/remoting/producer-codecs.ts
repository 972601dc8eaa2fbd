import type { TransactionEnd } from '../model/client-calls.ts';
import type { Operation } from '../model/messages.ts';
import { findProperty } from '../model/properties.ts';
import { checkSendSize } from '../model/send-bundle.ts';
import { codec } from './codec.ts';
import type { Codecs, ClientEnd, AdvertisedShard } from './codec.ts';
import { RequestCode, TEMPLATE_TOPIC } from './codes.ts';
import { atLeast, integer, invalid, text } from './fields.ts';
import type { Command, Content } from './frame.ts';
import { formatAddress } from './host.ts';
import { writeStored } from './send-answers.ts';
import { SendHeader } from './send-header.ts';
import { readSend } from './send-requests.ts';

const OUTCOMES: Record<number, TransactionEnd['outcome']> = { 8: 'Commit', 12: 'Rollback' };

/** A reply has the header of a send. */
const replyHeader = new SendHeader();
const reply = codec(readReply, writeReplied);

/** Sends themselves have no codec, since a connection reads and answers them many at a time. */
export const PRODUCER_CODECS: Codecs = {
  [RequestCode.sendReply]: reply,
  [RequestCode.sendReplyCompact]: reply,
  [RequestCode.endTransaction]: codec(({ fields }) => ({
    type: 'endTransaction',
    producerGroup: text(fields, 'producerGroup'),
    id: atLeast(0, fields, 'commitLogOffset'),
    outcome: OUTCOMES[integer(fields, 'commitOrRollback')] ?? 'Unknown',
  })),
};

function readReply(request: Command, client: ClientEnd, shard: AdvertisedShard): Operation<'reply'> {
  const { topic, messages } = readSend(replyHeader.adopt(request), '', client.bornHost);
  checkSendSize(messages);
  const { body, flag, systemFlag, bornAtMs } = messages[0]!;
  const properties = Buffer.from(messages[0]!.properties).toString();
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

function writeReplied(_: void, { language }: Command, shard: AdvertisedShard): Content {
  return writeStored('Acknowledged', { queueId: 0, queueOffset: 0, logOffsets: [0] }, language, shard);
}
