import { expect, test } from 'vitest';
import { answering, rpcCluster } from '../../support/resources.ts';
import { eventually, leaderPod, operator, useNamespace } from '../namespace.ts';

const here = useNamespace('history');
const history = async () =>
  JSON.parse((await here.sluice('explain', 'shop', '--since', '1h', '-o', 'json')).stdout || '{}');
const messagesOf = async (reason: string) =>
  ((await history()).events ?? []).filter((it) => it.reason === reason).map(({ message }) => message);

test('the history outlasts a change of leader, and then the replacement of every pod', async () => {
  await here.apply(rpcCluster('shop', { replicas: 2, module: { inline: answering(1) } }));
  await here.ready('rpccluster/shop');
  await eventually(() => messagesOf('MemberStarted')).toHaveLength(2);
  const [first] = (await history()).points;
  const pods = (await here.status('rpccluster/shop')).members.map(({ name }) => name);

  await operator.kubectl(`delete pod ${await leaderPod()}`);
  await eventually(() => messagesOf('OperatorStarted')).toHaveLength(2);
  await here.kubectl(`delete pod ${pods.join(' ')} --grace-period=1`);

  await eventually(() => messagesOf('MemberRemoved')).toHaveLength(2);
  await eventually(() => messagesOf('MemberStarted')).toHaveLength(4);
  expect((await history()).points[0]).toEqual(first);
  expect(await here.sluice('explain', 'shop', '--at', new Date(first.toMs).toISOString())).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('OperatorStarted'),
  });
  await eventually(() => operator.names('pods')).toHaveLength(2);
});
