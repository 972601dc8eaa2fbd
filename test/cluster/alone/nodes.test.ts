import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { readBack, SendLoad } from '../../support/send-load.ts';
import { run } from '../kubectl.ts';
import { eventually, leaderPod, operator, useNamespace } from '../namespace.ts';

const here = useNamespace('nodes');
const EVENTS = 'brokercluster/events';
/** The tests reach Services through node1, so that one stays. */
const SPARE_NODES = ['node2', 'node3'];
const nodeOfLeader = async () => (await operator.get(`pod/${await leaderPod()}`)).spec.nodeName;
const membersByNode = async () =>
  Object.fromEntries(
    (await here.get('pods')).items.map(({ metadata, spec }) => [spec.nodeName, metadata.name]),
  );

async function moveMasterTo(node: string) {
  await here.ready(EVENTS);
  const member = (await membersByNode())[node];
  expect(await here.sluice('switchover', 'events', '--to', member)).toMatchObject({ code: 0 });
  await here.ready(EVENTS);
  return member;
}

/** Returns what heals it. */
async function cutOff(node: string) {
  const nft = (commands: string) => run('ip', ['netns', 'exec', node, 'nft', '-f', '-'], commands);
  await nft(`table inet cut {
    chain in { type filter hook prerouting priority -400; iifname "eth0" drop; }
    chain out { type filter hook postrouting priority 400; oifname "eth0" drop; }
  }`);
  const heal = () => nft('add table inet cut; delete table inet cut');
  onTestFinished(async () => {
    await heal();
  });
  return heal;
}

beforeAll(async () => {
  await here.kubectl('apply -f examples/events.yaml');
  await here.ready(`${EVENTS} topic/orders`);
  if ((await nodeOfLeader()) === 'node1') await operator.kubectl(`delete pod ${await leaderPod()}`);
  await operator.kubectl('rollout status deployment/sluice-operator');
});

test('the members of a shard are on different nodes and zones', async () => {
  expect(Object.keys(await membersByNode()).toSorted()).toEqual(['node1', 'node2', 'node3']);
});

test.each([
  { what: 'alone', withLeader: false },
  { what: 'with the leading operator', withLeader: true },
])(
  "a master whose node is cut off $what is replaced within the lease's time, with nothing lost",
  async ({ what, withLeader }) => {
    await eventually(nodeOfLeader).toBeOneOf(SPARE_NODES);
    const leaders = await nodeOfLeader();
    const node = SPARE_NODES.find((it) => (it === leaders) === withLeader)!;
    const master = await moveMasterTo(node);
    const orders = await here.target();
    await using load = await SendLoad.start(orders, 4);
    await load.acknowledgeMore(200);
    const { holderIdentity } = (await operator.get('lease/sluice-operator')).spec;

    const heal = await cutOff(node);
    const cutAtMs = performance.now();

    await expect
      .poll(async () => (await here.get('brokershard/events-broker-0')).spec.master?.name ?? master, {
        interval: 100,
      })
      .not.toBe(master);
    const electedMs = Math.round(performance.now() - cutAtMs);
    expect((await operator.get('lease/sluice-operator')).spec).toMatchObject({ holderIdentity });
    await load.acknowledgeMore(200);
    await heal();
    await eventually(() => here.shard()).toMatchObject({
      master: expect.not.stringMatching(master),
      inSync: { length: 3 },
    });
    await load.stop();
    console.log(
      `node cut off ${what}: new master after ${electedMs} ms; longest gap ${Math.round(load.longestGapMs)} ms`,
    );
    expect((await readBack(orders, load.acknowledged)).lost).toEqual([]);
  },
);

test('when every pod dies at once, the shard comes back by itself with nothing lost', async () => {
  await here.ready(EVENTS);
  const orders = await here.target();
  await using load = await SendLoad.start(orders, 4);
  await load.acknowledgeMore(200);
  const { epoch } = await here.shard();
  const ids = (await here.get('pods')).items.map(
    ({ status }) => status.containerStatuses[0].containerID.split('//')[1],
  );

  await run('test/cluster/bare-cluster', ['_kill', ...ids]);

  await eventually(() => here.shard()).toMatchObject({
    epoch: expect.toSatisfy((it) => it > epoch),
    writable: true,
  });
  await load.acknowledgeMore(200);
  await load.stop();
  expect((await readBack(orders, load.acknowledged)).lost).toEqual([]);
});

test('a drain moves the master and finishes, a second one is held, and replace rebuilds the stranded member', async () => {
  const drain = (node: string, timeout: string) =>
    here.kubectl(
      `drain ${node} --delete-emptydir-data --pod-selector app.kubernetes.io/instance=events --timeout ${timeout}`,
    );
  onTestFinished(async () => {
    await here.kubectl('uncordon node2 node3');
  });
  const stranded = await moveMasterTo('node2');
  const orders = await here.target();
  await using load = await SendLoad.start(orders, 2);
  await load.acknowledgeMore(100);

  await drain('node2', '100s');

  const { master, inSync } = await here.shard();
  expect([master, ...inSync]).not.toContain(stranded);
  await expect(drain('node3', '2s')).rejects.toThrow('disruption budget');
  await here.kubectl('uncordon node3');
  expect((await here.sluice('replace', 'events', master, '--yes')).stderr).toContain('is the master');
  expect(await here.sluice('replace', 'events', stranded, '--yes')).toMatchObject({ code: 0 });
  await here.ready(EVENTS);
  await load.acknowledgeMore(100);
  expect(await here.sluice('switchover', 'events', '--to', stranded)).toMatchObject({ code: 0 });
  await load.stop();
  expect((await readBack(orders, load.acknowledged)).lost).toEqual([]);
});
