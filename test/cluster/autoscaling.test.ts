import { readFile } from 'node:fs/promises';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { RemotingClient } from '../support/remoting-client.ts';
import { brokerCluster, rpcCluster, topic } from '../support/resources.ts';
import { startMetricsAdapter } from './metrics-adapter.ts';
import { eventually, useNamespace } from './namespace.ts';
import { renderMonitoring, startPrometheus } from './prometheus.ts';

const here = useNamespace('autoscaling');
const MAILER = 'rpccluster/mailer';
const MESSAGES = 450;

test("the manual's autoscaler adds a pod for a backlog, and removes it once the backlog is gone", async () => {
  const [adapter, autoscaler, scaledObject] = (await readFile('docs/autoscaling.md', 'utf8'))
    .matchAll(/^```yaml\n(.*?)^```/gms)
    .map(([, text]) => parse(text!));
  await here.apply(
    brokerCluster('events', { replicasPerShard: 1 }),
    topic('mail', { clusterRef: { name: 'events' }, queues: 2 }),
    rpcCluster('mailer', {
      broker: { name: 'events' },
      module: { inline: 'export const send = () => new Promise((resolve) => setTimeout(resolve, 200));' },
      methods: { send: { subscribe: { topic: 'mail' }, maxConcurrency: 1 } },
    }),
  );
  await here.ready(`brokercluster/events topic/mail ${MAILER}`);
  const prometheus = await startPrometheus((await renderMonitoring()).PodMonitor.spec, { groups: [] });
  await using _stop = { [Symbol.asyncDispose]: () => prometheus.stop() };
  const evaluate = async (query: string) => {
    await prometheus.discover();
    return prometheus.evaluate(query);
  };
  const valuesOf = async (query: string) => (await evaluate(query)).map(({ value }) => Number(value));
  const kedaQuery = scaledObject.spec.triggers[0].metadata.query.replace('"shop"', `"${here.namespace}"`);
  await using _adapter = await startMetricsAdapter(here, adapter.externalRules[0], evaluate);
  await here.apply(autoscaler);
  await eventually(async () => (await here.status('hpa/mailer')).conditions).toContainEqual(
    expect.objectContaining({ type: 'ScalingActive', status: 'True' }),
  );
  expect((await here.get(MAILER)).spec.replicas).toBe(1);

  using client = await RemotingClient.connect((await here.shard()).address, {
    credentials: await here.credentials('events'),
  });
  await Promise.all(Array.from({ length: MESSAGES }, (_, at) => client.send('mail', at % 2, 'hello')));

  await eventually(async () => (await here.status(MAILER)).tuning.backlog).toMatch(
    /^The method send is \d+ messages behind/,
  );
  await eventually(async () => (await here.status(MAILER)).readyMembers).toBe('2/2');
  expect(await valuesOf(kedaQuery)).toEqual([2]);

  const ofGroup = `{namespace="${here.namespace}",group="mailer-send"}`;
  await eventually(() => valuesOf(`sluice_group_lag_messages${ofGroup}`)).toEqual([0]);
  await eventually(async () => (await here.get(MAILER)).spec.replicas).toBe(1);
  expect(await valuesOf(`sluice_group_delivered_messages_total${ofGroup}`)).toEqual([MESSAGES]);
  expect((await here.status(MAILER)).tuning.backlog).toBeUndefined();
});
