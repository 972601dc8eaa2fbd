import type { Push } from '../model/messages.ts';
import { readMessage } from '../model/message-record.ts';
import { Property, findProperty } from '../model/properties.ts';
import { byQueue, messageId, withBody } from './codec.ts';
import type { AdvertisedShard } from './codec.ts';
import { RequestCode } from './codes.ts';
import { Flag, encodeCommand } from './frame.ts';
import type { Content } from './frame.ts';
import { encodeMessages } from './message-layout.ts';

/** Encodes the frame of a request from the broker to a client. */
export function writePush(push: Push, shard: AdvertisedShard): Buffer {
  if (push.kind !== 'question') return encodeCommand(false, 0, Flag.oneway, describeNotice(push, shard));
  return encodeCommand(false, push.id, 0, { ...push.question, body: Buffer.from(push.question.body) });
}

function describeNotice(push: Exclude<Push, { kind: 'question' }>, shard: AdvertisedShard): Content {
  switch (push.kind) {
    case 'membersChanged':
      return { code: RequestCode.consumersChanged, fields: { consumerGroup: push.group } };
    case 'offsetsReset':
      return {
        ...withBody({ offsetTable: byQueue(push.offsets, shard, ({ offset }) => offset) }),
        code: RequestCode.resetClientOffsets,
        fields: { topic: push.topic, group: push.group, timestamp: '0', isForce: 'true' },
      };
    case 'checkTransaction': {
      const { properties } = readMessage(Buffer.from(push.prepared.records), 0);
      const offsetMsgId = messageId(shard, push.id);
      const msgId = findProperty(properties.toString(), Property.uniqueKey) ?? offsetMsgId;
      const place = { topic: push.prepared.topic, bname: shard.shardName, commitLogOffset: String(push.id) };
      return {
        code: RequestCode.checkTransaction,
        fields: { ...place, tranStateTableOffset: '0', msgId, transactionId: msgId, offsetMsgId },
        body: encodeMessages(push.prepared, shard),
      };
    }
  }
}
