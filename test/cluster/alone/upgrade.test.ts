// One broker goes from release 0.1.0 to this one, as docs/upgrading.md describes. Each test begins where the last ended.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { readBack, SendLoad } from '../../support/send-load.ts';
import { install } from '../install.ts';
import { OPERATOR_NAMESPACE, run } from '../kubectl.ts';
import { eventually, useNamespace } from '../namespace.ts';

const here = useNamespace('upgrade');
const EVENTS = 'brokercluster/events';
const RELEASE = 'build/release-0.1';
const NEW = process.env.SLUICE_IMAGE!;
const OLD = NEW.replace(/:.*/, ':0.1');
const acknowledged: string[] = [];

const helm = (command: string) => run('helm', [...command.split(' '), '--wait', '-n', OPERATOR_NAMESPACE]);
const pods = async () => (await here.get('pods')).items;

/** Waits until the members run these images and all are in sync. */
async function awaitMembers(images: string[]) {
  await eventually(async () =>
    (await pods()).map(
      ({ metadata, spec, status }) =>
        !metadata.deletionTimestamp && status.containerStatuses?.[0].ready && spec.containers[0].image,
    ),
  ).toEqual(images);
  await eventually(async () => (await here.get('brokershard/events-broker-0')).spec).toSatisfy(
    ({ master, inSync, quorum }) => master && (quorum?.inSync ?? inSync).length === 3,
  );
}

/** Sends throughout `change`, and then looks for every message that any test has had acknowledged. */
async function findLostAfter(what: string, change: (load: SendLoad) => Promise<unknown>) {
  const orders = await here.target();
  await using load = await SendLoad.start(orders, 2);
  await load.acknowledgeMore(200);
  await change(load);
  await load.acknowledgeMore(200);
  await load.stop();
  for (const body of load.acknowledged) acknowledged.push(body);
  console.log(
    `${what}: ${load.acknowledged.length} sends acknowledged, ${load.failures} failed, longest gap ${Math.round(load.longestGapMs)} ms`,
  );
  return (await readBack(orders, acknowledged)).lost;
}

beforeAll(async () => {
  const [repository, tag] = OLD.split(':');
  await helm(
    `upgrade sluice ${RELEASE}/charts/sluice --reset-values --set image.repository=${repository},image.tag=${tag}`,
  );
  await here.kubectl(`apply -f ${RELEASE}/examples/events.yaml`);
  await here.ready(`${EVENTS} topic/orders`);
});

afterAll(() => install());

test('with every member upgraded but the master, helm rollback brings release 0.1.0 back', async () => {
  const { master, epoch } = await here.shard();
  const members = await pods();
  const lastReplica = members.findLast(({ metadata }) => metadata.name !== master);

  const lost = await findLostAfter('upgrade and rollback', async (load) => {
    // The last replica cannot start again on a cordoned node, which holds the rollout until it is paused.
    await here.kubectl(`cordon ${lastReplica.spec.nodeName}`);
    try {
      await install();
      await eventually(
        async () => (await pods()).filter(({ spec }) => spec.containers[0].image === NEW).length,
      ).toBe(2);
      await here.patchSpec(EVENTS, { paused: true });
    } finally {
      await here.kubectl(`uncordon ${lastReplica.spec.nodeName}`);
    }
    await awaitMembers(members.map(({ metadata }) => (metadata.name === master ? OLD : NEW)));
    await load.acknowledgeMore(200);
    expect(await here.shard()).toMatchObject({ master, epoch });

    await helm('rollback sluice');
    await here.patchSpec(EVENTS, { paused: false });
    await awaitMembers([OLD, OLD, OLD]);
  });

  expect(lost).toEqual([]);
});

test('helm upgrade under load loses nothing, takes one election, and ends with a quorum', async () => {
  await here.ready(EVENTS);
  const { epoch } = await here.shard();

  const lost = await findLostAfter('upgrade', async () => {
    await install();
    await awaitMembers([NEW, NEW, NEW]);
  });

  expect(lost).toEqual([]);
  await eventually(async () => (await here.get('brokershard/events-broker-0')).spec).toMatchObject({
    epoch: epoch + 1,
    quorum: expect.anything(),
  });
});

test('a later rollback stops at one member, both operators say why, and the shard goes on', async () => {
  const lost = await findLostAfter('late rollback', async (load) => {
    await helm('rollback sluice');
    await eventually(() => here.verdict(EVENTS)).toMatchObject({
      type: 'Stalled',
      reason: 'StorageUnreadable',
      message: expect.stringContaining('has format version 2'),
    });
    await load.acknowledgeMore(200);

    await here.patchSpec(EVENTS, { image: OLD });
    await install();
    await eventually(() => here.verdict(EVENTS)).toMatchObject({ type: 'Stalled', reason: 'CannotRollBack' });
    await load.acknowledgeMore(200);
    expect((await pods()).filter(({ spec }) => spec.containers[0].image === NEW)).toHaveLength(2);

    await here.patchSpec(EVENTS, { image: null });
    await awaitMembers([NEW, NEW, NEW]);
  });

  expect(lost).toEqual([]);
});
