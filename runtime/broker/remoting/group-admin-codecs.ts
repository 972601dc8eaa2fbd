import { z } from 'zod';
import type { ClientFacts, SubscriptionData } from '../model/client-calls.ts';
import { unsupported } from '../model/failure.ts';
import type { Operation, Result } from '../model/messages.ts';
import { splitTags } from '../model/tags.ts';
import { DEFAULT_GROUP_SETTINGS } from '../model/shard-state.ts';
import { byQueue, codec, withBody } from './codec.ts';
import type { Codecs } from './codec.ts';
import { RequestCode } from './codes.ts';
import * as fastjson from './fastjson.ts';
import { boolean, integer, jsonBody, optionalCount, text } from './fields.ts';
import type { Command, Content } from './frame.ts';
import { DATA_VERSION } from './topic-admin-codecs.ts';

const GroupConfig = fastjson.object({
  groupName: fastjson.string(z.string()),
  consumeEnable: fastjson.boolean(true),
  consumeBroadcastEnable: fastjson.boolean(true),
  consumeMessageOrderly: fastjson.boolean(false),
  retryMaxTimes: fastjson.number(z.int().min(0).default(DEFAULT_GROUP_SETTINGS.maxRetries)),
  retryQueueNums: fastjson.number(z.int().default(1)),
  notifyConsumerIdsChangedEnable: fastjson.boolean(true),
  groupRetryPolicy: fastjson
    .object({ customizedRetryPolicy: z.unknown().optional(), exponentialRetryPolicy: z.unknown().optional() })
    .optional(),
  attributes: z.record(z.string(), z.unknown()).optional(),
});
const RequestMode = fastjson.object({ mode: fastjson.enumeration(['PULL', 'POP']) });

export const GROUP_ADMIN_CODECS: Codecs = {
  [RequestCode.updateGroup]: codec(readGroup),
  [RequestCode.deleteGroup]: codec(({ fields }) => ({
    type: 'deleteGroup',
    name: text(fields, 'groupName'),
    keepsOffsets: !boolean(fields, 'cleanOffset', boolean(fields, 'removeOffset')),
  })),
  [RequestCode.groupConfig]: codec(
    ({ fields }) => ({ type: 'groupSettings', name: text(fields, 'group') }),
    ([group]) => withBody(describeGroup(group!)),
  ),
  [RequestCode.allGroupConfigs]: codec(
    () => ({ type: 'groupSettings' }),
    (groups) =>
      withBody({
        dataVersion: DATA_VERSION,
        forbiddenTable: {},
        subscriptionGroupTable: new Map(groups.map((group) => [group.name, describeGroup(group)])),
      }),
  ),
  [RequestCode.consumeStats]: codec(
    ({ fields }) => ({
      type: 'progress',
      group: text(fields, 'consumerGroup'),
      topic: fields.topic || undefined,
    }),
    ({ queues, perSecond }, _request, shard) =>
      withBody({
        consumeTps: perSecond,
        offsetTable: byQueue(queues, shard, ({ length, committed, pulled, storedAtMs }) => ({
          brokerOffset: length,
          consumerOffset: committed,
          pullOffset: pulled,
          lastTimestamp: storedAtMs,
        })),
      }),
  ),
  [RequestCode.consumerConnections]: codec(
    ({ fields }) => ({ type: 'consumers', group: text(fields, 'consumerGroup') }),
    writeConsumers,
  ),
  [RequestCode.producerConnections]: codec(
    ({ fields }) => ({ type: 'producers', group: text(fields, 'producerGroup') }),
    (producers) => withBody({ connectionSet: producers.map(describeConnection) }),
  ),
  [RequestCode.allProducers]: codec(
    () => ({ type: 'allProducers' }),
    (producers) => {
      const describe = ({ client: { address, ...client } }: (typeof producers)[number]): object => ({
        ...client,
        remoteIP: address,
      });
      const byGroup = [...Map.groupBy(producers, ({ group }) => group)];
      return withBody({ data: new Map(byGroup.map(([group, clients]) => [group, clients.map(describe)])) });
    },
  ),
  [RequestCode.consumerRunningInfo]: codec(
    ({ code, fields }) => {
      const asked = { consumerGroup: text(fields, 'consumerGroup'), clientId: text(fields, 'clientId') };
      const question = {
        code,
        fields: { ...asked, jstackEnable: fields.jstackEnable ?? 'false' },
        body: new Uint8Array(),
      };
      return { type: 'askConsumer', group: asked.consumerGroup, clientId: asked.clientId, question };
    },
    ({ code, remark, body }) => ({ code, remark, body: Buffer.from(body) }),
  ),
  [RequestCode.resetOffsets]: codec(readReset, (offsets, _request, shard) =>
    withBody({ offsetTable: byQueue(offsets, shard, ({ offset }) => offset) }),
  ),
  // Every remoting group pulls, so there is no request mode to store.
  [RequestCode.setRequestMode]: codec(({ body }) => {
    if (jsonBody(body, RequestMode).mode !== 'PULL')
      throw unsupported('pop consumption on the remoting protocol');
    return { type: 'shards' };
  }),
};

function readGroup({ body }: Command): Operation<'setGroup'> {
  const config = jsonBody(body, GroupConfig);
  const { customizedRetryPolicy, exponentialRetryPolicy } = config.groupRetryPolicy ?? {};
  if (config.retryQueueNums !== 1) throw unsupported('a retryQueueNums other than 1');
  if (!config.notifyConsumerIdsChangedEnable) throw unsupported('turning rebalance notices off');
  if (customizedRetryPolicy ?? exponentialRetryPolicy) throw unsupported('a groupRetryPolicy');
  if (Object.keys(config.attributes ?? {}).length > 0) throw unsupported('group attributes');
  return {
    type: 'setGroup',
    name: config.groupName,
    settings: {
      canConsume: config.consumeEnable,
      canBroadcast: config.consumeBroadcastEnable,
      isOrdered: config.consumeMessageOrderly,
      maxRetries: config.retryMaxTimes,
    },
  };
}

function describeGroup({ name, settings }: Result<'groupSettings'>[number]): object {
  return {
    groupName: name,
    consumeEnable: settings.canConsume,
    consumeBroadcastEnable: settings.canBroadcast,
    consumeMessageOrderly: settings.isOrdered,
    retryMaxTimes: settings.maxRetries,
    retryQueueNums: 1,
    notifyConsumerIdsChangedEnable: true,
  };
}

function readReset({ fields }: Command): Operation<'resetOffsets'> {
  const [queueId, offset] = [optionalCount(fields, 'queueId'), optionalCount(fields, 'offset')];
  const timeMs = integer(fields, 'timestamp');
  return {
    type: 'resetOffsets',
    group: text(fields, 'group'),
    topic: text(fields, 'topic'),
    queueId,
    to: queueId !== undefined && offset !== undefined ? { offset } : timeMs < 0 ? 'End' : { timeMs },
    maySkip: queueId !== undefined || boolean(fields, 'isForce', true),
  };
}

function writeConsumers(consumers: Result<'consumers'>): Content {
  const { consumeType, isBroadcast, startsFrom } = consumers[0]!;
  const subscriptions = consumers.flatMap((consumer) => consumer.subscriptions);
  return withBody({
    connectionSet: consumers.map(describeConnection),
    subscriptionTable: new Map(
      subscriptions.map((subscription) => [subscription.topic, describeSubscription(subscription)]),
    ),
    consumeType,
    messageModel: isBroadcast ? 'BROADCASTING' : 'CLUSTERING',
    consumeFromWhere: startsFrom,
  });
}

function describeConnection({ clientId, address, language, version }: ClientFacts): object {
  return { clientId, clientAddr: address, language, version };
}

function describeSubscription({ topic, language, expression, version }: SubscriptionData): object {
  const isByTag = language === 'Tag';
  return {
    topic,
    subString: expression,
    subVersion: version,
    expressionType: isByTag ? 'TAG' : 'SQL92',
    tagsSet: isByTag ? splitTags(expression) : [],
  };
}
