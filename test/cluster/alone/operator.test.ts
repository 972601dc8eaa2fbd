import { beforeAll, expect, test } from 'vitest';
import { readBack, SendLoad } from '../../support/send-load.ts';
import { countOperatorWrites, OPERATOR_NAMESPACE, run } from '../kubectl.ts';
import { eventually, leaderPod, lease, operator, useNamespace } from '../namespace.ts';

const here = useNamespace('operator');
const ALL = 'rpccluster/hello brokercluster/events topic/orders';

async function awaitRenewals(count: number) {
  for (let seen = 0; seen < count; seen++) {
    const { renewTime } = await lease();
    await eventually(async () => (await lease()).renewTime).not.toBe(renewTime);
  }
}

beforeAll(async () => {
  await here.kubectl('apply -f examples');
  await here.ready(ALL);
});

test('idle clusters cause no writes', async () => {
  await eventually(() => here.kubectl('get sluice -A -o name')).toSatisfy(
    (names) => names.split('\n').length === 5,
  );
  await awaitRenewals(1);
  const before = await countOperatorWrites();

  await awaitRenewals(4);

  expect(before).toBeGreaterThan(0);
  expect(await countOperatorWrites()).toBe(before);
});

test('a standby takes over from a leader that is deleted, and changes nothing', async () => {
  const leader = await leaderPod();
  const versions = () => here.kubectl('get sluice -o jsonpath={.items[*].metadata.resourceVersion}');
  const before = { runs: await here.podRuns('events'), versions: await versions() };

  await operator.kubectl(`delete pod ${leader}`);

  await eventually(leaderPod).toSatisfy((pod) => pod && pod !== leader);
  await awaitRenewals(3);
  expect({ runs: await here.podRuns('events'), versions: await versions() }).toEqual(before);
});

test('a rollout of the operator changes no resource', async () => {
  const versions = () => here.kubectl('get sluice -o jsonpath={.items[*].metadata.resourceVersion}');
  const [before, pods] = [await versions(), await operator.names('pods')];

  await operator.kubectl('rollout restart deployment/sluice-operator');

  await eventually(() => operator.names('pods')).toSatisfy(
    (now) => now.length === 2 && !pods.some((pod) => now.includes(pod)),
  );
  await awaitRenewals(2);
  expect(await versions()).toBe(before);
  expect(await here.sluice('status', 'hello')).toMatchObject({
    stdout: expect.stringContaining(': Ready,'),
    stderr: '',
  });
});

test('with no operator the broker goes on, and the next operator replaces a master that went meanwhile', async () => {
  const { endpoints, shards } = await here.status('brokercluster/events');
  const orders = {
    nameServer: endpoints.nameServer,
    credentials: await here.credentials('events'),
    topic: 'orders',
  };
  await using load = await SendLoad.start(orders, 4);
  await operator.kubectl('scale deployment/sluice-operator --replicas 0');
  await eventually(() => operator.names('pods')).toEqual([]);
  await load.acknowledgeMore(200);
  for (const resource of ALL.split(' '))
    expect((await here.status(resource)).conditions[0]).toMatchObject({
      status: 'Unknown',
      reason: 'NoOperator',
    });
  // As an operator that died would leave them.
  await operator.patchSpec('lease/sluice-operator', { holderIdentity: 'dead', leaseDurationSeconds: 1 });
  await here.kubectl(
    `patch rpccluster/hello --subresource status --type json -p ${JSON.stringify([
      { op: 'replace', path: '/status/conditions/0/status', value: 'True' },
      { op: 'replace', path: '/status/conditions/0/reason', value: 'Serving' },
    ])} --field-manager sluice`,
  );
  const answers = await Promise.all(
    ['status', 'ps', 'explain'].map((command) => here.sluice(command, 'hello')),
  );
  for (const { stderr } of answers)
    expect(stderr).toContain('status is stale: no operator has held the Lease');
  expect(answers[0].stdout).toContain(': Unknown, NoOperator');
  expect(answers[1].stdout).toMatch(/server +unknown/);

  await here.kubectl(`delete pod ${shards[0].master} --grace-period=1`);
  await operator.kubectl('scale deployment/sluice-operator --replicas 2');

  await eventually(async () => (await here.status('brokercluster/events')).shards[0].epoch).toBeGreaterThan(
    shards[0].epoch,
  );
  await load.acknowledgeMore(200);
  await load.stop();
  expect((await readBack(orders, load.acknowledged)).lost).toEqual([]);
  await here.ready(ALL);
});

test('with no operator, each replica in turn is deleted and comes back, and no send fails', async () => {
  const { master, inSync } = await here.shard();
  const target = await here.target();
  await using load = await SendLoad.start(target, 4);
  await operator.kubectl('scale deployment/sluice-operator --replicas 0');
  await eventually(() => operator.names('pods')).toEqual([]);

  for (const replica of inSync.filter((name) => name !== master)) {
    await here.kubectl(`delete pod ${replica} --grace-period=1`);
    await load.acknowledgeMore(200);
    await eventually(() =>
      here.kubectl(`get pod ${replica} -o jsonpath={.status.containerStatuses[0].ready}`),
    ).toBe('true');
  }

  await load.stop();
  await operator.kubectl('scale deployment/sluice-operator --replicas 2');
  expect([inSync.length, load.failures]).toEqual([3, 0]);
  expect((await readBack(target, load.acknowledged)).lost).toEqual([]);
  await eventually(() => operator.names('pods')).toHaveLength(2);
  await here.ready(ALL);
});

test('sends go on through a restart of the API server, and the same operators then act on a change', async () => {
  await using load = await SendLoad.start(await here.target(), 1);
  const runs = await operator.podRuns('sluice');
  const restartMs = Date.now();

  await run('test/cluster/bare-cluster', ['_restart_api']);

  await eventually(() => here.patchSpec('topic/orders', { queues: 9 })).toContain('patched');
  await eventually(() => here.verdict('topic/orders')).toMatchObject({
    message: expect.stringContaining('9 queues'),
  });
  here.excuseRefusalsSince(restartMs);
  await load.stop();
  expect([await operator.podRuns('sluice'), load.failures]).toEqual([runs, 0]);
});

test.each([
  'list secrets',
  'patch rpcclusters',
  'create pods',
  'create pods --subresource=exec',
  'get nodes',
  'update leases',
])('the operator may not %s', async (action) => {
  const account = `system:serviceaccount:${OPERATOR_NAMESPACE}:sluice-operator`;
  const canI = (what: string) =>
    here.kubectl(`auth can-i -q ${what} --as ${account}`).then(
      () => true,
      () => false,
    );

  expect([await canI('get secrets'), await canI(action)]).toEqual([true, false]);
});
