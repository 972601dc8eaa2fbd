import { beforeAll, expect, test } from 'vitest';
import { issueCertificates } from '../../operator/control/certificates.ts';
import { answering, brokerCluster, rpcCluster, topic } from '../support/resources.ts';
import { readBack, SendLoad } from '../support/send-load.ts';
import { eventually, useNamespace } from './namespace.ts';

const here = useNamespace('confined');
const EVENTS = 'brokercluster/events';
const POD = 'pod/events-broker-0-0';

beforeAll(async () => {
  const external = { type: 'NodePort', host: '10.200.0.12', allowPlaintext: true };
  await here.apply(
    brokerCluster('events', { replicasPerShard: 1, external }),
    topic('orders', { clusterRef: { name: 'events' } }),
  );
  await here.ready(`${EVENTS} topic/orders`);
});

test('a broker that gets TLS and an arbitrary user keeps its addresses and writes to its old volume', async () => {
  const orders = await here.target();
  await using before = await SendLoad.start(orders, 1);
  await before.acknowledgeMore(20);
  await before.stop();
  const addresses = async () =>
    (await here.get('services')).items.map(({ spec }) => [spec.clusterIP, spec.ports[0].nodePort]);
  const known = await addresses();
  const stringData = await issueCertificates();
  await here.apply({ apiVersion: 'v1', kind: 'Secret', metadata: { name: 'certificate' }, stringData });

  await here.patchSpec(EVENTS, {
    tls: { secretName: 'certificate', mode: 'Permissive' },
    podTemplate: { spec: { securityContext: { runAsUser: 1_000_650_000, runAsGroup: 0 } } },
  });
  await here.ready(EVENTS);

  await using after = await SendLoad.start(orders, 1);
  await after.acknowledgeMore(20);
  await after.stop();
  expect((await readBack(orders, [...before.acknowledged, ...after.acknowledged])).lost).toEqual([]);
  expect(await here.kubectl(`exec ${POD} -- node -p`, '`${process.getuid()}:${process.getgid()}`')).toBe(
    '1000650000:0\n',
  );
  expect(await addresses()).toEqual(known);
  expect((await here.get('service/events-broker-0-external')).spec.ports).toMatchObject([
    { name: 'tls-external' },
  ]);
});

test('default requests give way to a LimitRange that would refuse them', async () => {
  expect((await here.get(POD)).spec.containers[0].resources).toEqual({
    requests: { cpu: '100m', memory: '256Mi' },
  });
  await here.kubectl(`delete ${EVENTS}`);

  await here.apply(
    {
      apiVersion: 'v1',
      kind: 'LimitRange',
      metadata: { name: 'range' },
      spec: { limits: [{ type: 'Container', min: { cpu: '150m' } }] },
    },
    rpcCluster('small', { module: { inline: answering(1) } }),
  );

  await here.ready('rpccluster/small');
  await eventually(async () =>
    (await here.get('pods -l app.kubernetes.io/instance=small')).items.map(
      ({ spec }) => spec.containers[0].resources,
    ),
  ).toEqual([{ requests: { cpu: '150m', memory: '128Mi' } }]);
});
