import type { ShardRoute } from '../model/client-calls.ts';
import { isBrokersOwn } from '../model/names.ts';
import { withQueues } from '../model/topic-settings.ts';
import type { TopicSettings } from '../model/shard-state.ts';
import { codec, withBody } from './codec.ts';
import type { Codecs, AdvertisedShard } from './codec.ts';
import { RequestCode, TEMPLATE_TOPIC } from './codes.ts';
import { boolean, text } from './fields.ts';
import type { Command, Content } from './frame.ts';
import { formatAddress } from './host.ts';

export const Permission = { inherit: 1, write: 2, read: 4 } as const;
/** Clients before 4.9.4 expect the broker id as a bare key, which is not JSON. */
const FIRST_VERSION_WITH_QUOTED_KEYS = 401;

export const NAME_CODECS: Codecs = {
  [RequestCode.route]: codec(({ fields }, _peer, { settings, clusterName }) => {
    const topic = text(fields, 'topic');
    if (topic === `${clusterName}_REPLY_TOPIC`) return { type: 'route', topic, assumed: withQueues(1) };
    const isTemplate = topic === TEMPLATE_TOPIC.name && settings.autoCreateTopics;
    return { type: 'route', topic, assumed: isTemplate ? withQueues(TEMPLATE_TOPIC.queues) : undefined };
  }, writeRoute),
  [RequestCode.clusterInfo]: codec(
    () => ({ type: 'shards' }),
    (shards, request, advertised) =>
      withBody({
        brokerAddrTable: new Map(
          shards.map((shard) => [shard.name, describeBroker(shard, request, advertised)]),
        ),
        clusterAddrTable: { [advertised.clusterName]: shards.map(({ name }) => name) },
      }),
  ),
  [RequestCode.topicList]: codec(
    () => ({ type: 'topicNames' }),
    (topicList) => withBody({ topicList }),
  ),
  [RequestCode.systemTopicList]: codec(
    () => ({ type: 'topicNames' }),
    (names) => withBody({ topicList: names.filter(isBrokersOwn) }),
  ),
  // A route disappears with its topic, which the tools have deleted before they send this.
  [RequestCode.deleteRoute]: codec(() => ({ type: 'shards' })),
  // The tools delete a topic's order setting with the topic. This broker never stores one.
  [RequestCode.deleteKeyValue]: codec(() => ({ type: 'shards' })),
};

export function permissionOf({ isReadable, isWritable }: TopicSettings): number {
  return (isReadable ? Permission.read : 0) | (isWritable ? Permission.write : 0);
}

function writeRoute(routes: ShardRoute[], request: Command, advertised: AdvertisedShard): Content {
  const inherit = request.fields.topic === TEMPLATE_TOPIC.name ? Permission.inherit : 0;
  return withBody({
    brokerDatas: routes.map((route) => describeBroker(route, request, advertised)),
    filterServerTable: {},
    queueDatas: routes.map(({ name, settings }) => ({
      brokerName: name,
      perm: permissionOf(settings) | inherit,
      readQueueNums: settings.readQueues,
      topicSysFlag: 0,
      writeQueueNums: settings.writeQueues,
    })),
  });
}

function describeBroker(
  { name, address }: Omit<ShardRoute, 'settings'>,
  { version, fields }: Command,
  advertised: AdvertisedShard,
): object {
  const quotesKeys = version >= FIRST_VERSION_WITH_QUOTED_KEYS || boolean(fields, 'acceptStandardJsonOnly');
  const brokerAddrs = new Map([
    [quotesKeys ? '0' : 0, formatAddress(advertised.addresses.get(name) ?? address)],
  ]);
  return { brokerAddrs, brokerName: name, cluster: advertised.clusterName };
}
