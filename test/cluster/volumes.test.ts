import { expect, test } from 'vitest';
import { brokerCluster } from '../support/resources.ts';
import { useNamespace } from './namespace.ts';

const here = useNamespace('volumes');
const POLL = { interval: 1500, timeout: 150_000 };
const lone = (name: string, storage: object) => brokerCluster(name, { replicasPerShard: 1, storage });
const claimOf = (name: string) => here.get(`pvc/data-${name}-broker-0-0`);
const verdictOf = (name: string) => () => here.verdict(`brokercluster/${name}`);
const stalled = (reason: string, cause: string) => ({
  type: 'Stalled',
  reason,
  message: expect.stringContaining(cause),
});

test.concurrent(
  'a misspelt class is named and can be corrected, and a bound claim then stays',
  async ({ expect }) => {
    await here.apply(lone('typo', { storageClassName: 'standrad' }));
    await expect
      .poll(verdictOf('typo'), POLL)
      .toMatchObject(stalled('VolumePending', '"standrad" not found'));

    await here.apply(lone('typo', { storageClassName: 'standard' }));

    await here.ready('brokercluster/typo');
    const { uid } = (await claimOf('typo')).metadata;
    await expect(here.apply(lone('typo', { storageClassName: 'other' }))).rejects.toThrow(
      'cannot be changed',
    );
    await here.kubectl('delete brokercluster/typo --cascade=foreground');
    await here.apply(lone('typo', { storageClassName: 'other', size: '1Gi' }));
    await here.ready('brokercluster/typo');
    expect((await claimOf('typo')).metadata.uid).toBe(uid);
  },
);

test.concurrent(
  'a cluster that is made again with the default class leaves its unbound claim behind',
  async ({ expect }) => {
    await here.apply(lone('again', { storageClassName: 'missing' }));
    await expect.poll(verdictOf('again'), POLL).toMatchObject({ reason: 'VolumePending' });

    await here.kubectl('delete brokercluster/again');
    await here.apply(lone('again', {}));

    await here.ready('brokercluster/again');
    expect((await claimOf('again')).spec.storageClassName).toBe('standard');
  },
);

test.concurrent('a claim that a quota refuses is named, and its size can be lowered', async ({ expect }) => {
  await here.kubectl('create quota storage --hard requests.storage=500Gi');
  await here.apply(lone('greedy', { size: '1Ti' }));
  await expect
    .poll(verdictOf('greedy'), POLL)
    .toMatchObject(stalled('PodsRefused', 'exceeded quota: storage'));

  await here.apply(lone('greedy', { size: '1Gi' }));

  await here.ready('brokercluster/greedy');
});

test.concurrent('a claim that no volume fits is named', async ({ expect }) => {
  await here.apply(lone('large', { size: '200Gi' }));

  await expect
    .poll(verdictOf('large'), POLL)
    .toMatchObject(stalled('Unschedulable', 'persistent volumes to bind'));
});

test("what has no owner is kept from Argo CD's pruning, also if it was made without the annotations", async () => {
  const kept = 'pvc,brokershards,secrets -l app.kubernetes.io/instance=greedy';
  const annotations = async () =>
    (await here.get(kept)).items.flatMap(({ metadata }) =>
      metadata.ownerReferences ? [] : [metadata.annotations],
    );
  const guarded = Array(4).fill({
    'argocd.argoproj.io/sync-options': 'Prune=false,Delete=false',
    'argocd.argoproj.io/compare-options': 'IgnoreExtraneous',
  });
  expect(await annotations()).toMatchObject(guarded);

  await here.kubectl(`annotate ${kept} argocd.argoproj.io/sync-options- argocd.argoproj.io/compare-options-`);

  await expect.poll(annotations, POLL).toMatchObject(guarded);
});
