import { unsupported } from '../model/failure.ts';
import type { Operation, Result } from '../model/messages.ts';
import { quote } from '../model/names.ts';
import { byQueue, codec, withBody } from './codec.ts';
import type { Codecs } from './codec.ts';
import { RequestCode } from './codes.ts';
import { boolean, integer, text } from './fields.ts';
import type { Command } from './frame.ts';
import { Permission, permissionOf } from './name-codecs.ts';

const MESSAGE_TYPE = /^\+message\.type=(UNSPECIFIED|NORMAL|FIFO|DELAY|TRANSACTION|MIXED)$/;

/** RocketMQ's tools want a data version with every list of settings, and use it only for paging. */
export const DATA_VERSION = { counter: 0, stateVersion: 0, timestamp: 0 };

export const TOPIC_ADMIN_CODECS: Codecs = {
  [RequestCode.updateTopic]: codec(readTopic),
  [RequestCode.deleteTopic]: codec(({ fields }) => ({ type: 'deleteTopic', name: text(fields, 'topic') })),
  [RequestCode.topicConfig]: codec(
    ({ fields }) => ({ type: 'topicSettings', name: text(fields, 'topic') }),
    ([topic]) => withBody(describeTopic(topic!)),
  ),
  [RequestCode.allTopicConfigs]: codec(
    () => ({ type: 'topicSettings' }),
    (topics) =>
      withBody({
        dataVersion: DATA_VERSION,
        topicConfigTable: new Map(topics.map((topic) => [topic.name, describeTopic(topic)])),
      }),
  ),
  [RequestCode.topicStats]: codec(
    ({ fields }) => ({ type: 'queueRanges', topic: text(fields, 'topic') }),
    (ranges, _request, shard) =>
      withBody({
        offsetTable: byQueue(ranges, shard, ({ first, length, lastStoredAtMs }) => ({
          minOffset: first,
          maxOffset: length,
          lastUpdateTimestamp: lastStoredAtMs,
        })),
      }),
  ),
  [RequestCode.groupsOfTopic]: codec(
    ({ fields }) => ({ type: 'groupsOfTopic', topic: text(fields, 'topic') }),
    (groupList) => withBody({ groupList }),
  ),
};

function readTopic({ fields }: Command): Operation<'setTopic'> {
  const permission = integer(fields, 'perm');
  const messageType = MESSAGE_TYPE.exec(fields.attributes ?? '')?.[1];
  if (fields.attributes && !messageType)
    throw unsupported(`the topic attributes ${quote(fields.attributes)}`);
  if (boolean(fields, 'order')) throw unsupported("a topic's order flag; ordered consumers need none");
  if (integer(fields, 'topicSysFlag', 0) !== 0) throw unsupported('unit topics');
  return {
    type: 'setTopic',
    name: text(fields, 'topic'),
    settings: {
      readQueues: integer(fields, 'readQueueNums'),
      writeQueues: integer(fields, 'writeQueueNums'),
      isReadable: (permission & Permission.read) !== 0,
      isWritable: (permission & Permission.write) !== 0,
      ...(messageType && { messageType }),
    },
  };
}

function describeTopic({ name, settings }: Result<'topicSettings'>[number]): object {
  return {
    topicName: name,
    readQueueNums: settings.readQueues,
    writeQueueNums: settings.writeQueues,
    perm: permissionOf(settings),
    topicFilterType: 'SINGLE_TAG',
    topicSysFlag: 0,
    order: false,
    attributes: { 'message.type': settings.messageType },
  };
}
