import { afterAll, expect, test } from 'vitest';
import { brokerCluster } from '../../support/resources.ts';
import { eventually, useNamespace } from '../namespace.ts';

const here = useNamespace('placement');
const ZONE = 'topology.kubernetes.io/zone';

async function setZones(zones: (string | undefined)[]) {
  for (const [at, zone] of zones.entries())
    await here.kubectl(`label --overwrite node node${at + 1} ${zone ? `${ZONE}=${zone}` : `${ZONE}-`}`);
}

/** Resolves to each member's node, in order. Only the scheduler is needed, so the pods get an image that cannot start. */
async function place(name: string, replicasPerShard: number) {
  // Left to itself, the scheduler would put them all on the node that they prefer.
  const preference = {
    matchExpressions: [{ key: 'kubernetes.io/hostname', operator: 'In', values: ['node1'] }],
  };
  const nodeAffinity = { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 1, preference }] };
  const podTemplate = { spec: { affinity: { nodeAffinity } } };
  await here.apply(brokerCluster(name, { replicasPerShard, podTemplate, image: 'localhost/Not:A:Name' }));
  const nodes = async () =>
    (await here.get(`pods -l app.kubernetes.io/instance=${name}`)).items.flatMap(
      (pod) => pod.spec.nodeName ?? [],
    );
  await eventually(nodes).toHaveLength(replicasPerShard);
  return nodes();
}

afterAll(() => setZones(['zone1', 'zone2', 'zone3']));

test('on nodes with no zone, the members that any scaling down would keep are on different nodes', async () => {
  await setZones([undefined, undefined, undefined]);

  const nodes = await place('plain', 5);

  expect(nodes.slice(0, 3).toSorted()).toEqual(['node1', 'node2', 'node3']);
  expect((await here.status('brokercluster/plain')).conditions).toContainEqual(
    expect.objectContaining({ type: 'Colocated', status: 'True' }),
  );
});

test('with two zones, the second member goes to the other zone, and the third to the free node', async () => {
  await setZones(['a', 'a', 'b']);

  expect(await place('zoned', 3)).toEqual(['node1', 'node3', 'node2']);
});
