import { expect, test } from 'vitest';
import { brokerCluster, rpcCluster } from '../../../test/support/resources.ts';
import { BrokerCluster } from '../../api/broker-cluster.ts';
import { RpcCluster } from '../../api/rpc-cluster.ts';
import { countAdmitted } from './placement.ts';
import { buildPodTemplate } from './pod-template.ts';
import { buildService } from './service.ts';

const LISTENERS = ['nameService', 'remoting', 'messaging', 'replication', 'external', 'probes', 'control'];
const broker = (spec = {}) => BrokerCluster.parse(brokerCluster('e', spec));
const tls = { secretName: 'certificate' };

function podOf(spec = {}, environment = {}) {
  const plan = { name: 'e-broker-0', listeners: LISTENERS, tls: {}, workload: { kind: 'BrokerCluster' } };
  const files = { config: { metadata: { name: 'config' } } };
  const usual = { defaultImage: 'sluice', assignsIds: false, limitRanges: [] };
  return buildPodTemplate(broker(spec), plan, files, { ...usual, ...environment }).spec;
}
const overriding = (spec) => ({ podTemplate: { spec } });
const ranged = (limit) => ({ limitRanges: [{ spec: { limits: [limit] } }, { spec: { limits: null } }] });

test.each([
  [{}, {}, { cpu: '100m', memory: '256Mi' }],
  [{ limits: { cpu: '50m', memory: '1Gi' } }, {}, { cpu: '50m', memory: '1Gi' }],
  [{ requests: { cpu: 0 }, limits: { memory: 0 } }, {}, { cpu: '0', memory: '256Mi' }],
  [{}, ranged({ default: { memory: '128Mi' } }), { cpu: '100m' }],
  [
    { requests: { cpu: 1 } },
    ranged({ min: { cpu: 1 }, max: { storage: '1Gi' } }),
    { cpu: '1', memory: '256Mi' },
  ],
])('the resources %j beside %j request %j', (resources, environment, requests) => {
  expect(podOf({ resources }, environment).containers[0].resources.requests).toEqual(requests);
});

test('on OpenShift no id is named, and elsewhere only the volume group and the user of foreign images', () => {
  const spec = overriding({ containers: [{ name: 'side' }], initContainers: [{ name: 'first' }] });
  const { securityContext, containers, initContainers } = podOf(spec);

  expect(JSON.stringify(podOf({ ...spec, image: 'own' }, { assignsIds: true }))).not.toMatch(
    /runAsUser|runAsGroup|fsGroup/,
  );
  expect(securityContext).toEqual({
    runAsNonRoot: true,
    fsGroup: 1000,
    seccompProfile: { type: 'RuntimeDefault' },
  });
  expect([...containers, ...initContainers].map((it) => it.securityContext.runAsUser)).toEqual([
    undefined,
    1000,
    1000,
  ]);
});

test("a pod template's security contexts merge with ours", () => {
  const main = {
    name: 'sluice',
    securityContext: { readOnlyRootFilesystem: false, capabilities: { add: ['NET_BIND_SERVICE'] } },
  };

  const pod = podOf(overriding({ securityContext: { runAsUser: 7 }, containers: [main, { name: 'side' }] }));

  expect(pod.securityContext).toEqual({
    runAsNonRoot: true,
    fsGroup: 1000,
    seccompProfile: { type: 'RuntimeDefault' },
    runAsUser: 7,
  });
  expect(pod.containers.map((it) => it.securityContext)).toEqual([
    {
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: false,
      capabilities: { add: ['NET_BIND_SERVICE'], drop: ['ALL'] },
    },
    undefined,
  ]);
  expect(podOf(overriding({ securityContext: { runAsUser: 0 } })).securityContext.runAsNonRoot).toBe(false);
});

test('a sidecar or an init container that asks for root gets it, unless the pod template forbids that', () => {
  const root = (name) => ({ name, securityContext: { runAsUser: 0 } });
  const forbiddenBy = (securityContext) => {
    const { containers, initContainers } = podOf(
      overriding({
        securityContext,
        containers: [root('sluice'), root('side')],
        initContainers: [root('first')],
      }),
    );
    return [...containers, ...initContainers].map((it) => it.securityContext.runAsNonRoot ?? 'the pod');
  };

  expect(forbiddenBy({ fsGroup: 2000 })).toEqual([false, false, false]);
  expect(forbiddenBy({ runAsNonRoot: true })).toEqual(['the pod', 'the pod', 'the pod']);
});

test.each([
  [null, false],
  [{ privileged: true }, true],
  [{ capabilities: { add: ['CAP_SYS_ADMIN'] } }, true],
  [{ capabilities: { add: ['SYS_PTRACE'] } }, false],
  [{ privileged: true, allowPrivilegeEscalation: false }, false],
])('beside %j, allowPrivilegeEscalation is %s', (securityContext, allowed) => {
  const [main] = podOf(overriding({ containers: [{ name: 'sluice', securityContext }] })).containers;

  expect(main.securityContext.allowPrivilegeEscalation).toBe(allowed);
});

test("an image that the pod template gives the main container runs as user 1000, as spec.image's does", () => {
  for (const spec of [{ image: 'own' }, overriding({ containers: [{ name: 'sluice', image: 'own' }] })])
    expect(podOf(spec).containers[0].securityContext).toMatchObject({ runAsUser: 1000, runAsGroup: 1000 });
});

test("a pinned pod stays the same when the operator's image changes", () => {
  expect(podOf({ image: 'sluice' }, { defaultImage: 'next' })).toEqual(podOf({ image: 'sluice' }));
});

test('a given affinity adds to the spreading, and given spread constraints replace it', () => {
  const required = { requiredDuringSchedulingIgnoredDuringExecution: [{ topologyKey: 'rack' }] };

  expect(podOf(overriding({ affinity: { nodeAffinity: {}, podAntiAffinity: required } })).affinity).toEqual({
    nodeAffinity: {},
    podAntiAffinity: {
      preferredDuringSchedulingIgnoredDuringExecution: [expect.anything(), expect.anything()],
      ...required,
    },
  });
  expect(podOf(overriding({ topologySpreadConstraints: [] }))).toMatchObject({
    topologySpreadConstraints: [],
    affinity: undefined,
  });
});

// v: has a volume. s: its scheduling is over. b: both.
test.each([
  ['...', 0, 1],
  ['...', 1, 1],
  ['s..', 1, 2],
  ['b.s', 2, 2],
  ['.b.', 2, 3],
  ['..v', 0, 3],
  ['bb', 3, 2],
  ['', 3, 0],
])('of the members %j, with %i asked for, %i are admitted', (states, asked, admitted) => {
  const placements = states
    .split('')
    .map((it) => ({ hasVolume: 'vb'.includes(it), isSchedulingOver: 'sb'.includes(it) }));

  expect(countAdmitted(placements, asked)).toBe(admitted);
});

test('ports that speak TLS say so by name and by protocol', () => {
  const rpc = (spec) => RpcCluster.parse(rpcCluster('r', { module: { path: 'a.js' }, ...spec }));
  const portsOf = (cluster, listeners) =>
    buildService(cluster, { name: 's', listeners, shard: 's' })
      .spec.ports.map((it) => `${it.name} ${it.appProtocol}`)
      .join(', ');
  const shard = ['remoting', 'replication'];

  expect(portsOf(rpc({}), ['http', 'grpc'])).toBe('http http, grpc grpc');
  expect(portsOf(rpc({ tls }), ['http', 'grpc'])).toBe('https https, tls-grpc tls');
  expect(portsOf(broker(), shard)).toBe('remoting tcp, tls-replication tls, vip tcp');
  expect(portsOf(broker({ tls }), shard)).toBe('tls-remoting tls, tls-replication tls, tls-vip tls');
  expect(portsOf(broker({ tls: { ...tls, mode: 'Permissive' } }), shard)).toBe(
    'tls-remoting tcp, tls-replication tls, tls-vip tcp',
  );
  for (const { name } of podOf({ tls }).containers[0].ports)
    expect(name).toMatch(/^(probes|tls-[a-z]{1,11})$/);
  expect(podOf({ tls: { ...tls, mode: 'Permissive' } })).toEqual(podOf({ tls }));
});
