// What rocketmq-exporter asks beyond mqadmin. It throws on a missing figure, or one of another shape.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { RequestCode } from '../../runtime/broker/remoting/codes.ts';
import { Shard } from '../support/shard.ts';

const NUMBERS =
  `bootTimestamp brokerVersion commitLogMinOffset commitLogMaxOffset commitLogDiskRatio consumeQueueDiskRatio
  dispatchMaxBuffer dispatchBehindBytes getMessageEntireTimeMax putMessageEntireTimeMax putMessageTimesTotal
  putMessageSizeTotal putMessageAverageSize queryThreadPoolQueueSize queryThreadPoolQueueHeadWaitTimeMills
  sendThreadPoolQueueCapacity pullThreadPoolQueueCapacity queryThreadPoolQueueCapacity startAcceptSendRequestTimeStamp
  remainTransientStoreBufferNumbs earliestMessageTimeStamp pageCacheLockTimeMills`.split(/\s+/);
const RATES = ['putTps', 'getMissTps', 'getTotalTps', 'getFoundTps', 'getTransferedTps'];
let shard: Shard;

async function ask(code: number, fields = {}) {
  using admin = await shard.connectAdmin();
  return JSON.parse(String((await admin.request(code, fields)).body));
}

beforeAll(async () => {
  shard = await Shard.start({ replicas: 1 });
  using client = await shard.connect();
  await client.send('orders', 0, 'one');
});
afterAll(() => shard?.stop());

test('every figure is there, in its shape', async () => {
  const { table } = await ask(RequestCode.runtimeInfo);

  expect(NUMBERS.filter((name) => !/^-?[\d.]+$/.test(table[name]))).toEqual([]);
  expect(RATES.filter((name) => !/^[\d.]+ [\d.]+ [\d.]+$/.test(table[name]))).toEqual([]);
  expect(table.putMessageTimesTotal).toBe('1');
  expect(table.commitLogDirCapacity).toMatch(/^Total : [\d.]+ GiB, Free : [\d.]+ GiB\.$/);
  expect(table.putMessageDistributeTime).toMatch(/^\[<=0ms\]:0( \[\S+\]:0){12}$/);
});

test('a broker has a rate of its own', async () => {
  const stats = () => ask(RequestCode.stats, { statsName: 'BROKER_PUT_NUMS', statsKey: 'events' });

  await expect.poll(stats).toMatchObject({ statsDay: { sum: 1 } });
});

test('producers are listed by group', async () => {
  using client = await shard.connect();
  const heartbeat = { clientID: 'till-1', producerDataSet: [{ groupName: 'tills' }] };
  await client.request(RequestCode.heartbeat, {}, JSON.stringify(heartbeat));

  expect(await ask(RequestCode.allProducers)).toMatchObject({ data: { tills: [{ clientId: 'till-1' }] } });
});
