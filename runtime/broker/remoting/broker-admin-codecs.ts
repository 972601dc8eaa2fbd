import type { Rate, BrokerStats } from '../model/admin-calls.ts';
import { Refusal } from '../model/failure.ts';
import type { Operation } from '../model/messages.ts';
import { quote } from '../model/names.ts';
import { codec, withBody } from './codec.ts';
import type { Codecs, AdvertisedShard } from './codec.ts';
import { RequestCode, ResponseCode } from './codes.ts';
import { text } from './fields.ts';
import { VERSION } from './frame.ts';
import type { Command, Content } from './frame.ts';

/** RocketMQ's tools read these figures, which measure parts that this broker does not have. */
const ABSENT_FIGURES = [
  'pageCacheLockTimeMills',
  'sendThreadPoolQueueSize',
  'sendThreadPoolQueueHeadWaitTimeMills',
  'pullThreadPoolQueueSize',
  'pullThreadPoolQueueHeadWaitTimeMills',
  'queryThreadPoolQueueSize',
  'queryThreadPoolQueueHeadWaitTimeMills',
  'sendThreadPoolQueueCapacity',
  'pullThreadPoolQueueCapacity',
  'queryThreadPoolQueueCapacity',
  'dispatchMaxBuffer',
  'dispatchBehindBytes',
  'getMessageEntireTimeMax',
  'putMessageEntireTimeMax',
  'putMessageSizeTotal',
  'putMessageAverageSize',
  'putLatency99',
  'putLatency999',
  'startAcceptSendRequestTimeStamp',
  'remainTransientStoreBufferNumbs',
  'timerReadBehind',
  'timerOffsetBehind',
  'timerEnqueueTps',
  'timerDequeueTps',
  'msgPutTotalYesterdayMorning',
  'msgGetTotalYesterdayMorning',
  'msgPutTotalTodayMorning',
  'msgGetTotalTodayMorning',
];
const ABSENT_PUT_TIMES =
  '<=0ms 0~10ms 10~50ms 50~100ms 100~200ms 200~500ms 500ms~1s 1~2s 2~3s 3~4s 4~5s 5~10s 10s~'.split(' ');

export const BROKER_ADMIN_CODECS: Codecs = {
  [RequestCode.runtimeInfo]: codec(() => ({ type: 'vitals' }), writeRuntimeInfo),
  [RequestCode.brokerConfig]: codec(
    () => ({ type: 'shards' }),
    (_shards, _request, shard) => writeConfig(shard),
  ),
  [RequestCode.stats]: codec<'rate' | 'totalRate'>(readStats, (rate) => {
    const over = (span: keyof Rate): object => ({ sum: rate[span].sum, tps: rate[span].perSecond, avgpt: 0 });
    return withBody({ statsMinute: over('minute'), statsHour: over('hour'), statsDay: over('day') });
  }),
};

function readStats({ fields }: Command): Operation<'rate' | 'totalRate'> {
  const name = text(fields, 'statsName');
  const [topic = '', group] = text(fields, 'statsKey').split('@');
  if (name === 'TOPIC_PUT_NUMS') return { type: 'rate', topic };
  if (name === 'GROUP_GET_NUMS') return { type: 'rate', topic, group: group ?? '' };
  if (name === 'BROKER_PUT_NUMS' || name === 'BROKER_GET_NUMS')
    return { type: 'totalRate', of: name === 'BROKER_PUT_NUMS' ? 'sent' : 'delivered' };
  // RocketMQ's exporter logs any other code as a fault, once for each topic and group.
  throw new Refusal('NotFound', `this broker does not support the statistic ${quote(name)}`);
}

function writeRuntimeInfo(stats: BrokerStats): Content {
  const perSecond = ({ minute, hour, day }: Rate): string =>
    [minute, hour, day].map((it) => it.perSecond.toFixed(2)).join(' ');
  const figures = {
    ...Object.fromEntries(ABSENT_FIGURES.map((name) => [name, 0])),
    brokerVersion: VERSION,
    brokerVersionDesc: 'V4_9_8(Sluice)',
    brokerActive: true,
    bootTimestamp: stats.startedAtMs,
    putTps: perSecond(stats.sent),
    getTransferredTps: perSecond(stats.delivered),
    // RocketMQ 4 spells the name this way.
    getTransferedTps: perSecond(stats.delivered),
    msgPutTotalTodayNow: stats.sentTotal,
    msgGetTotalTodayNow: stats.deliveredTotal,
    earliestMessageTimeStamp: stats.oldestAtMs,
    commitLogMinOffset: stats.logStart,
    commitLogMaxOffset: stats.logEnd,
    commitLogDiskRatio: (stats.usedBytes / stats.capacityBytes).toFixed(4),
    remainHowManyDataToFlush: `${stats.unflushedBytes} B`,
    consumeQueueDiskRatio: (stats.usedBytes / stats.capacityBytes).toFixed(4),
    commitLogDirCapacity: `Total : ${toGiB(stats.capacityBytes)}, Free : ${toGiB(stats.capacityBytes - stats.usedBytes)}.`,
    getFoundTps: perSecond(stats.delivered),
    getTotalTps: perSecond(stats.delivered),
    getMissTps: '0.00 0.00 0.00',
    putMessageTimesTotal: stats.sentTotal,
    putMessageDistributeTime: ABSENT_PUT_TIMES.map((range) => `[${range}]:0`).join(' '),
    timerCongestNum: stats.pendingTimers,
  };
  return withBody({
    table: Object.fromEntries(Object.entries(figures).map(([name, value]) => [name, String(value)])),
  });
}

function toGiB(bytes: number): string {
  return `${(bytes / 1024 ** 3).toFixed(3)} GiB`;
}

/** Writes the settings that RocketMQ has a name for, as Java properties. */
function writeConfig({ clusterName, shardName, settings }: AdvertisedShard): Content {
  const { replication, storage, auth, autoCreateTopics, shards } = settings;
  const { host, port } = shards.find(({ name }) => name === shardName)!.address;
  const config = {
    brokerClusterName: clusterName,
    brokerName: shardName,
    brokerId: 0,
    brokerIP1: host,
    listenPort: port,
    brokerRole: `${replication.mode.toUpperCase()}_MASTER`,
    minInSyncReplicas: replication.minInSync,
    slaveTimeout: replication.timeoutMs,
    flushDiskType: `${storage.flush.toUpperCase()}_FLUSH`,
    fileReservedTime: Math.ceil(storage.retentionMs / 3_600_000),
    autoCreateTopicEnable: autoCreateTopics,
    autoCreateSubscriptionGroup: true,
    aclEnable: auth.mode !== 'None',
    traceTopicEnable: true,
  };
  const lines = Object.entries(config).map(([name, value]) => `${name}=${value}\n`);
  return { code: ResponseCode.success, body: Buffer.from(lines.join('')) };
}
