import { z } from 'zod';
import { bufferPool } from '../../io/buffer-pool.ts';
import type { Delivery, LockRequest, Pulled } from '../model/client-calls.ts';
import type { Operation } from '../model/messages.ts';
import type { Filter } from '../model/shard-state.ts';
import { codec, messageId, toMessageQueue, withBody, withFields } from './codec.ts';
import type { Codecs, ClientEnd, AdvertisedShard } from './codec.ts';
import { RequestCode, ResponseCode } from './codes.ts';
import * as fastjson from './fastjson.ts';
import { atLeast, boolean, groupQueue, integer, jsonBody, optionalCount, queueName, text } from './fields.ts';
import type { Command, Content } from './frame.ts';
import { encodeMessages } from './message-layout.ts';

const PullFlag = { commit: 1, hold: 2, subscription: 4 } as const;
const DEFAULT_PULL_BYTES = 256 * 1024;

const PULLED_CODES: Record<Pulled['status'], number> = {
  Found: ResponseCode.success,
  AtEnd: ResponseCode.pullNotFound,
  NoneMatched: ResponseCode.pullRetryImmediately,
  OffsetMoved: ResponseCode.pullOffsetMoved,
};

const Name = fastjson.string(z.string());
const ClientId = fastjson.string(z.string().min(1).max(255));
const SubscriptionData = fastjson.object({
  topic: Name,
  subString: fastjson.string(z.string().optional()),
  // The Go client's versions are nanoseconds, which are beyond the safe integers.
  subVersion: fastjson.number(z.number().default(0)),
  expressionType: fastjson.string(z.string().max(64).optional()),
});
const ConsumerData = fastjson.object({
  groupName: Name,
  consumeType: fastjson.enumeration(['CONSUME_ACTIVELY', 'CONSUME_PASSIVELY', 'CONSUME_POP']),
  messageModel: fastjson.enumeration(['BROADCASTING', 'CLUSTERING']),
  consumeFromWhere: fastjson.enumeration([
    'CONSUME_FROM_LAST_OFFSET',
    'CONSUME_FROM_LAST_OFFSET_AND_FROM_MIN_WHEN_BOOT_FIRST',
    'CONSUME_FROM_MIN_OFFSET',
    'CONSUME_FROM_MAX_OFFSET',
    'CONSUME_FROM_FIRST_OFFSET',
    'CONSUME_FROM_TIMESTAMP',
  ]),
  subscriptionDataSet: fastjson.list(SubscriptionData),
});
const HeartbeatData = fastjson.object({
  clientID: ClientId,
  producerDataSet: fastjson.list(
    fastjson.object({ groupName: fastjson.string(z.string().max(255).optional()) }),
  ),
  consumerDataSet: fastjson.list(ConsumerData),
});
const ClientConfig = fastjson.object({ subscriptionData: SubscriptionData });
const LockData = fastjson.object({
  consumerGroup: Name,
  clientId: ClientId,
  mqSet: fastjson.list(
    fastjson.object({ topic: Name, brokerName: Name, queueId: fastjson.number(z.int().default(0)) }),
  ),
});

const pull = codec(readPull, writePulled);
const writeOffset = (offset: number): Content => withFields({ offset: String(offset) });

export const CONSUMER_CODECS: Codecs = {
  [RequestCode.pull]: pull,
  [RequestCode.litePull]: pull,
  [RequestCode.heartbeat]: codec(readHeartbeat),
  [RequestCode.unregister]: codec(({ fields }) => ({
    type: 'leave',
    clientId: text(fields, 'clientID'),
    group: fields.consumerGroup,
    producerGroup: fields.producerGroup,
  })),
  [RequestCode.checkClientConfig]: codec(({ body }) => {
    const { subscriptionData } = jsonBody(body, ClientConfig);
    return {
      type: 'checkFilter',
      ...readFilter(subscriptionData.expressionType, subscriptionData.subString),
    };
  }),
  [RequestCode.consumerList]: codec(
    ({ fields }) => ({ type: 'members', group: text(fields, 'consumerGroup') }),
    // An error leaves a consumer's queues as they are, while an empty list would have it drop them.
    (consumerIdList) =>
      consumerIdList.length > 0
        ? withBody({ consumerIdList })
        : { code: ResponseCode.systemError, remark: 'the group has no members' },
  ),
  [RequestCode.commitOffset]: codec(({ fields }) => ({
    type: 'commit',
    ...groupQueue(fields),
    offset: atLeast(0, fields, 'commitOffset'),
  })),
  [RequestCode.queryOffset]: codec(
    ({ fields }) => ({
      type: 'committed',
      ...groupQueue(fields),
      zeroIfYoung: boolean(fields, 'setZeroIfNotFound', true),
    }),
    writeOffset,
  ),
  [RequestCode.minOffset]: codec(
    ({ fields }) => ({ type: 'position', ...queueName(fields), at: 'First' }),
    writeOffset,
  ),
  [RequestCode.maxOffset]: codec(
    ({ fields }) => ({ type: 'position', ...queueName(fields), at: 'End' }),
    writeOffset,
  ),
  [RequestCode.searchOffset]: codec(
    (request) => ({
      type: 'position',
      ...queueName(request.fields),
      at: integer(request.fields, 'timestamp') + upperBound(request),
    }),
    (offset, request) => writeOffset(Math.max(0, offset - upperBound(request))),
  ),
  [RequestCode.oldestTime]: codec(
    ({ fields }) => ({ type: 'oldestTime', ...queueName(fields) }),
    (timeMs) => withFields({ timestamp: String(timeMs) }),
  ),
  [RequestCode.lock]: codec(
    ({ body }, _client, shard) => ({ type: 'lock', ...readLocks(body, shard) }),
    (queues, _request, shard) =>
      withBody({ lockOKMQSet: queues.map((queue) => toMessageQueue(queue, shard)) }),
  ),
  [RequestCode.unlock]: codec(({ body }, _client, shard) => ({ type: 'unlock', ...readLocks(body, shard) })),
  [RequestCode.sendBack]: codec(({ fields }, _client, shard) => ({
    type: 'retry',
    group: text(fields, 'group'),
    logOffset: atLeast(0, fields, 'offset'),
    delayLevel: integer(fields, 'delayLevel', 0),
    maxRetries: optionalCount(fields, 'maxReconsumeTimes'),
    originId: messageId(shard, atLeast(0, fields, 'offset')),
  })),
  [RequestCode.queryByKey]: codec(
    ({ fields }) => ({
      type: 'findByKey',
      topic: text(fields, 'topic'),
      key: text(fields, 'key'),
      isUnique: boolean(fields, '_UNIQUE_KEY_QUERY'),
      maxCount: atLeast(1, fields, 'maxNum'),
      fromMs: integer(fields, 'beginTimestamp'),
      toMs: integer(fields, 'endTimestamp'),
    }),
    (found, request, shard) => ({
      ...writeMessages(found, request, shard),
      fields: {
        indexLastUpdateTimestamp: String(Date.now()),
        indexLastUpdatePhyoffset: String(found.logOffsets[0]),
      },
    }),
  ),
  [RequestCode.queryById]: codec(
    ({ fields }) => ({ type: 'findByOffset', logOffset: atLeast(0, fields, 'offset') }),
    writeMessages,
  ),
};

/** Returns 1 if the search is for the last message at or before a time, and 0 if for the first at or after it. */
function upperBound({ fields }: Command): number {
  return Number(fields.boundaryType?.toUpperCase() === 'UPPER');
}

function readPull({ fields }: Command): Operation<'pull'> {
  const flag = integer(fields, 'sysFlag', 0);
  return {
    type: 'pull',
    ...groupQueue(fields),
    offset: integer(fields, 'queueOffset'),
    // Go's pull consumer asks for 0 messages by default, and RocketMQ gives it one.
    maxCount: Math.max(1, integer(fields, 'maxMsgNums')),
    maxBytes: Math.max(0, integer(fields, 'maxMsgBytes', 0)) || DEFAULT_PULL_BYTES,
    holdMs: flag & PullFlag.hold ? integer(fields, 'suspendTimeoutMillis', 0) : 0,
    commitOffset: flag & PullFlag.commit ? optionalCount(fields, 'commitOffset') : undefined,
    filter: flag & PullFlag.subscription ? readFilter(fields.expressionType, fields.subscription) : undefined,
    filterVersion: integer(fields, 'subVersion', 0),
    offer: undefined,
  };
}

function writePulled(pulled: Pulled, _request: Command, shard: AdvertisedShard): Content {
  const body = encodeMessages(pulled, shard);
  bufferPool.recycle(pulled.records);
  return {
    code: PULLED_CODES[pulled.status],
    fields: {
      suggestWhichBrokerId: '0',
      nextBeginOffset: String(pulled.nextOffset),
      minOffset: String(pulled.firstOffset),
      maxOffset: String(pulled.endOffset),
    },
    body,
  };
}

function writeMessages(found: Delivery, _request: Command, shard: AdvertisedShard): Content {
  return { code: ResponseCode.success, body: encodeMessages(found, shard) };
}

function readHeartbeat({ body, language, version }: Command, { address }: ClientEnd): Operation<'heartbeat'> {
  const { clientID, producerDataSet, consumerDataSet } = jsonBody(body, HeartbeatData);
  return {
    type: 'heartbeat',
    client: { clientId: clientID, address, language, version },
    producerGroups: producerDataSet.flatMap(({ groupName }) => groupName ?? []),
    memberships: consumerDataSet.map((consumer) => ({
      group: consumer.groupName,
      isBroadcast: consumer.messageModel === 'BROADCASTING',
      consumeType: consumer.consumeType ?? 'CONSUME_PASSIVELY',
      startsFrom: consumer.consumeFromWhere ?? 'CONSUME_FROM_LAST_OFFSET',
      subscriptions: consumer.subscriptionDataSet.map(({ topic, subString, subVersion, expressionType }) => ({
        topic,
        version: subVersion,
        ...readFilter(expressionType, subString),
      })),
    })),
  };
}

function readFilter(type: string | undefined, expression: string | undefined): Filter {
  return { language: type && type !== 'TAG' ? 'Sql' : 'Tag', expression: expression || '*' };
}

function readLocks(body: Buffer, { shardName }: AdvertisedShard): LockRequest {
  const { consumerGroup, clientId, mqSet } = jsonBody(body, LockData);
  return {
    group: consumerGroup,
    clientId,
    queues: mqSet.filter(({ brokerName }) => brokerName === shardName),
  };
}
