import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, expect } from 'vitest';
import { sluice } from '../support/dev.ts';
import type { Target } from '../support/send-load.ts';
import { inNamespace, OPERATOR_NAMESPACE } from './kubectl.ts';

export const operator = inNamespace(OPERATOR_NAMESPACE);
export const OPERATOR_PODS = '-l app.kubernetes.io/component=operator';
export const lease = async () => (await operator.get('lease/sluice-operator')).spec;
export const leaderPod = async (): Promise<string> => (await lease()).holderIdentity.split('_')[0];

/** Each poll starts a kubectl. */
export const eventually = <T>(read: () => Promise<T>) =>
  expect.poll(read, { interval: 700, timeout: 120_000 });

/** Gives a test file a namespace that admits only `restricted` pods. Its deletion must not get stuck. */
export function useNamespace(prefix: string) {
  const here = inNamespace(`${prefix}-${randomUUID().slice(0, 6)}`);
  let excused = { fromMs: 0, toMs: 0 };
  beforeAll(async () => {
    await here.kubectl(`create namespace ${here.namespace}`);
    await here.kubectl(`label namespace ${here.namespace} pod-security.kubernetes.io/enforce=restricted`);
    return async () => {
      // Before their pods, which would each wait for a successor.
      await here.kubectl('delete rpcclusters,brokerclusters --all --wait=false');
      await here.kubectl('delete pods --all --grace-period=1 --wait=false');
      await here.kubectl(`delete namespace ${here.namespace} --wait=false`);
    };
  });
  afterAll(async () => {
    const logs = await operator.kubectl(`logs ${OPERATOR_PODS} --tail=-1 --ignore-errors`);
    const pattern = new RegExp(`^.*${here.namespace}.*(cannot \\w+ resource|cannot set).*$`, 'gm');
    const refusal = logs.match(pattern)?.find((line) => {
      const { time } = JSON.parse(line);
      return time < excused.fromMs || time > excused.toMs;
    });
    if (refusal) throw new Error(`the chart's RBAC refused the operator: ${refusal}`);
  });
  return {
    ...here,
    /** An API server that has just started refuses everything until it has read the roles. */
    excuseRefusalsSince: (fromMs: number) => (excused = { fromMs, toMs: Date.now() }),
    sluice: (...args: string[]) => sluice([...args, '-n', here.namespace]),
    shard: async (cluster = 'events', at = 0) => (await here.status(`brokercluster/${cluster}`)).shards[at],
    async target(topic = 'orders', cluster = 'events'): Promise<Target> {
      const { clusterIP } = (await here.get(`service/${cluster}-broker`)).spec;
      return { nameServer: `${clusterIP}:9876`, credentials: await here.credentials(cluster), topic };
    },
  };
}
