import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { connect } from 'node:tls';
import { beforeAll, expect, test } from 'vitest';
import { reissueCertificates } from '../../operator/control/certificates.ts';
import { reachablePorts } from '../support/network-policies.ts';
import { RemotingClient } from '../support/remoting-client.ts';
import { brokerCluster, topic } from '../support/resources.ts';
import { readBack, SendLoad } from '../support/send-load.ts';
import { eventually, operator, OPERATOR_PODS, useNamespace } from './namespace.ts';

const here = useNamespace('outside');
const EVENTS = 'brokercluster/events';
const NODE = '10.200.0.12';
const externalNameServer = async () => (await here.status(EVENTS)).endpoints.externalNameServer;

async function routeFrom(address: string) {
  using client = await RemotingClient.connect(address);
  return (await client.route('orders')).address;
}

beforeAll(async () => {
  await here.apply(
    brokerCluster('events', { external: { type: 'NodePort', host: NODE, allowPlaintext: true } }),
    topic('orders', { clusterRef: { name: 'events' } }),
  );
  await here.ready(`${EVENTS} topic/orders`);
});

test('outside clients get the node port and inside ones the Service, across a drill and a switchover', async () => {
  const inside = await here.target();
  const outside = { ...inside, nameServer: await externalNameServer() };
  const { nodePort } = (await here.get('service/events-broker-0-external')).spec.ports[0];
  await eventually(() => routeFrom(outside.nameServer)).toBe(`${NODE}:${nodePort}`);
  await using near = await SendLoad.start(inside, 1);
  await using far = await SendLoad.start(outside, 1);

  const drill = await here.sluice('drill', 'events', '--yes', '-o', 'json');
  await here.ready(EVENTS);
  using lingering = await RemotingClient.connect(outside.nameServer);
  const switchover = await here.sluice('switchover', 'events');

  await Promise.all([near.acknowledgeMore(100), far.acknowledgeMore(100)]);
  await Promise.all([near.stop(), far.stop()]);
  expect([JSON.parse(drill.stdout).lost, switchover.code]).toEqual([0, 0]);
  expect((await lingering.route('orders')).address).toBe(`${NODE}:${nodePort}`);
  expect(await routeFrom(inside.nameServer)).toBe((await here.shard()).address);
  expect((await readBack(outside, [...near.acknowledged, ...far.acknowledged])).lost).toEqual([]);
});

test('sluice send and tail need only a kubeconfig', async () => {
  expect(await here.sluice('send', 'events', 'notes', 'hello')).toMatchObject({ code: 0 });

  expect((await here.sluice('tail', 'events', 'notes', '--from', 'first', '--no-follow')).stdout).toContain(
    'hello',
  );
});

test("routes follow a load balancer's address, or a stated one, with no restart", async () => {
  const runs = await here.podRuns('events');
  const { clusterIP } = (await here.get('service/events-broker-0-external')).spec;
  const advertised = () => routeFrom(`${clusterIP}:10919`);

  await here.patchSpec(EVENTS, { external: { type: 'LoadBalancer' } });
  await eventually(() => here.verdict(EVENTS)).toMatchObject({ reason: 'WaitingForAddress' });
  const status = { loadBalancer: { ingress: [{ hostname: 'events.example.com' }] } };
  await here.kubectl(
    'patch service/events-broker-0-external --subresource status -p',
    JSON.stringify({ status }),
  );
  await eventually(advertised).toBe('events.example.com:10919');

  await here.patchSpec(EVENTS, { external: { type: 'ClusterIP', addresses: ['mq.example.com:443'] } });
  await eventually(advertised).toBe('mq.example.com:443');

  await here.patchSpec(EVENTS, { external: null });
  await eventually(() => here.names('services')).toHaveLength(2);
  expect(await here.podRuns('events')).toEqual(runs);
});

test("the NetworkPolicy follows the namespace's own as they come and go, even in a pause or a stall", async () => {
  const member = (await here.get('pod/events-broker-0-0')).metadata;
  const [{ metadata: controller }] = (await operator.get(`pods ${OPERATOR_PODS}`)).items;
  const reach = async () => {
    const { items } = await here.get('networkpolicies');
    return [{ namespace: 'default' }, controller, member].map((from) => reachablePorts(items, from, member));
  };
  const open = await reach();
  expect(open[0]).toEqual([8081, 9464, 9876, 10_911]);

  const deny = {
    apiVersion: 'networking.k8s.io/v1',
    kind: 'NetworkPolicy',
    metadata: { name: 'deny' },
    spec: { podSelector: {}, policyTypes: ['Ingress', 'Egress'] },
  };

  await here.apply(deny);

  await eventually(reach).toEqual([[], [9465], [10_911, 10_912]]);
  await eventually(async () => (await here.sluice('status', 'events')).stdout).toContain(
    'under the NetworkPolicy deny',
  );
  await here.patchSpec(EVENTS, { paused: true });
  await eventually(() => here.verdict(EVENTS)).toMatchObject({ reason: 'Paused' });
  await here.kubectl('delete networkpolicy deny');
  await eventually(reach).toEqual(open);

  await here.patchSpec(EVENTS, { paused: null, external: { sourceRanges: ['10.0.0.300/8'] } });
  await eventually(() => here.verdict(EVENTS)).toMatchObject({ reason: 'RejectedByKubernetes' });
  await here.apply(deny);
  await eventually(reach).toEqual([[], [9465], [10_911, 10_912]]);
  await eventually(async () => (await here.status(EVENTS)).conditions).toContainEqual(
    expect.objectContaining({ type: 'Isolated', status: 'True' }),
  );
  await here.kubectl('delete networkpolicy deny');
  await here.patchSpec(EVENTS, { external: null });
  await eventually(reach).toEqual(open);
});

test('the NetworkPolicy opens the control port to operators alone, and replication to members', async () => {
  const { podSelector, ingress } = (await here.get('networkpolicy/events-broker')).spec;
  const rulesFor = (port: number) => ingress.filter(({ ports }) => ports.some((it) => it.port === port));
  const selector = ({ matchLabels }) =>
    `-l ${Object.entries(matchLabels)
      .map((pair) => pair.join('='))
      .join()}`;
  const [
    {
      from: [operators],
    },
  ] = rulesFor(9465);

  expect(rulesFor(10_912).map(({ from }) => from)).toEqual([[{ podSelector }]]);
  expect(await here.names(`pods ${selector(podSelector)}`)).toHaveLength(3);
  expect(rulesFor(9465).map(({ from }) => from.length)).toEqual([1]);
  expect(await here.names(`namespaces ${selector(operators.namespaceSelector)}`)).toEqual([
    `namespace/${operator.namespace}`,
  ]);
  expect(await operator.names(`pods ${selector(operators.podSelector)}`)).toEqual(
    await operator.names(`pods ${OPERATOR_PODS}`),
  );
  await here.patchSpec(EVENTS, { networkPolicy: { enabled: false } });
  await eventually(() => here.names('networkpolicies')).toEqual([]);
});

test('certificates that are half spent are renewed in running pods, and no key is in a log or an event', async () => {
  const [runs, { epoch }] = [await here.podRuns('events'), await here.shard()];
  const read = async () =>
    Object.fromEntries(
      Object.entries((await here.get('secret/events-broker-internal-tls')).data).map(([key, text]) => [
        key,
        atob(text),
      ]),
    );
  const old = await reissueCertificates(await read(), Date.now() - 300 * 86_400_000);
  const { podIP: host } = await here.status('pod/events-broker-0-1');
  const served = async (port: number) => {
    const socket = connect({ host, port, ca: old['ca.crt'], servername: 'member.sluice.internal' });
    await once(
      socket.on('error', () => undefined),
      'secureConnect',
    );
    const { serialNumber } = socket.getPeerX509Certificate()!;
    socket.destroy();
    return serialNumber;
  };

  await here.kubectl('patch secret/events-broker-internal-tls -p', JSON.stringify({ stringData: old }));
  await here.patchSpec(EVENTS, { replication: { timeout: '2s' } });

  await eventually(async () => (await read())['tls.crt']).not.toBe(old['tls.crt']);
  const { serialNumber, validToDate } = new X509Certificate((await read())['tls.crt']);
  await eventually(async () => {
    // Any change to a pod has the kubelet look at its volumes now, and not within a minute.
    await here.kubectl(`annotate --overwrite pod/events-broker-0-1 looked=${Date.now()}`);
    return [await served(9465), await served(10_912)];
  }).toEqual([serialNumber, serialNumber]);
  await here.ready(EVENTS);
  expect(validToDate.getTime() - Date.now()).toBeGreaterThan(360 * 86_400_000);
  expect([await here.podRuns('events'), (await here.shard()).epoch]).toEqual([runs, epoch]);
  const told = await Promise.all([
    here.kubectl('logs -l app.kubernetes.io/instance=events --tail=-1'),
    here.kubectl('get sluice,events,configmaps -o json'),
    operator.kubectl(`logs ${OPERATOR_PODS} --tail=-1`),
  ]);
  expect(told.join()).not.toMatch(new RegExp(`PRIVATE KEY|${(await here.credentials('events')).secretKey}`));
});

test('a paused cluster applies no change, and still fails over', async () => {
  const before = await here.shard();
  await using load = await SendLoad.start(await here.target(), 1);
  await here.patchSpec(EVENTS, { paused: true, replicasPerShard: 5, replication: { minInSync: 4 } });
  await eventually(() => here.verdict(EVENTS)).toMatchObject({ reason: 'Paused' });

  await here.kubectl(`delete pod ${before.master} --wait=false`);

  await eventually(() => here.shard()).toMatchObject({ epoch: before.epoch + 1, writable: true });
  await load.acknowledgeMore(100);
  expect((await here.get('statefulset/events-broker-0')).spec.replicas).toBe(3);
});
