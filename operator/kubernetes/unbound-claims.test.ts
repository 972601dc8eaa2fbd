import { expect, test } from 'vitest';
import { missingGuard } from './pruning.ts';
import { contradicts, explainPending, isDisposable } from './unbound-claims.ts';

const claim = (spec = {}, phase = 'Pending') => ({
  metadata: { name: 'data', namespace: 'n', creationTimestamp: new Date(0).toISOString() },
  spec: { storageClassName: 'fast', resources: { requests: { storage: '10Gi' } }, ...spec },
  status: { phase },
});
const normal = (reason) => ({ type: 'Normal', reason, message: reason });
const failure = { type: 'Warning', reason: 'ProvisioningFailed', message: 'no space' };

test('only a claim that never had a volume, and is not being restored, may be deleted', () => {
  const kept = [
    claim({}, 'Bound'),
    claim({}, 'Lost'),
    claim({ volumeName: 'v' }),
    claim({ dataSourceRef: {} }),
  ];

  expect([claim(), ...kept].map(isDisposable)).toEqual([true, false, false, false, false]);
});

test.each([
  [{ size: '10Gi' }, false],
  [{ size: '20Gi', storageClassName: 'fast' }, false],
  [{ size: '10Gi', storageClassName: 'slow' }, true],
  [{ size: '1Gi' }, true],
])('a claim of 10Gi of the class fast contradicts %j: %s', (storage, expected) => {
  expect(contradicts(claim(), storage)).toBe(expected);
});

test.each([
  [{}, [failure], 1, undefined],
  [{}, [failure, normal('Provisioning')], 20, 'no space (StorageClass fast)'],
  [{}, [failure, normal('WaitForFirstConsumer')], 90, undefined],
  [{}, [normal('ExternalProvisioning')], 20, undefined],
  [{}, [normal('ExternalProvisioning')], 90, 'ExternalProvisioning (StorageClass fast)'],
  [{ storageClassName: undefined }, [], 20, expect.stringContaining('no default StorageClass')],
])('only a lasting cause of a pending claim is named: %#', (spec, events, seconds, cause) => {
  expect(explainPending(claim(spec), events, seconds * 1000)).toEqual(cause);
});

test("the pruning guard keeps a user's own options", () => {
  expect(
    missingGuard({
      'argocd.argoproj.io/sync-options': 'Replace=false, Prune=false',
      'argocd.argoproj.io/compare-options': 'IgnoreExtraneous',
    }),
  ).toEqual({ 'argocd.argoproj.io/sync-options': 'Replace=false,Prune=false,Delete=false' });
});
