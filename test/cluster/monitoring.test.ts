import { readFile } from 'node:fs/promises';
import { beforeAll, expect, test } from 'vitest';
import { parse } from 'yaml';
import { call } from '../support/call-load.ts';
import { RemotingClient } from '../support/remoting-client.ts';
import { brokerCluster, brokerUser, consumerGroup, rpcCluster, topic } from '../support/resources.ts';
import { run } from './kubectl.ts';
import { eventually, useNamespace } from './namespace.ts';
import { renderMonitoring, startPrometheus } from './prometheus.ts';

const here = useNamespace('monitoring');
const team = useNamespace('monitored-team');
const clusterRef = { name: 'events' };
let chart;
let prometheus;

async function send(count: number, body: Buffer | string) {
  using client = await RemotingClient.connect((await here.shard()).address, {
    credentials: await here.credentials('events'),
  });
  await client.commit('billing', 'orders', 0, 0);
  for (let sent = 0; sent < count; sent++) await client.send('orders', 0, body);
}
const alerts = async () =>
  [
    ...new Set(
      (await prometheus.query(`ALERTS{namespace="${here.namespace}"}`)).map(({ alertname }) => alertname),
    ),
  ].toSorted((a: string, b: string) => a.localeCompare(b));
const slowCall = async () => call((await here.status('rpccluster/hello')).endpoints.http, 'slow');

beforeAll(async () => {
  const module = {
    inline: 'export const slow = () => new Promise((resolve) => setTimeout(resolve, 200, 1));',
  };
  const quota = { publishBytesPerSecond: '1Mi', consumeBytesPerSecond: '1Mi' };
  const tenants = [
    {
      namespace: team.namespace,
      topics: ['team-*'],
      groups: ['team-*'],
      quota: { ...quota, storage: '1Mi' },
    },
  ];
  await here.apply(
    rpcCluster('hello', { module, scheduler: { handlers: { min: 1, max: 1 }, maxQueueLength: 1 } }),
    brokerCluster('events', {
      replicasPerShard: 2,
      replication: { minInSync: 1 },
      storage: { size: '2Mi' },
      tenants,
    }),
    topic('orders', { clusterRef, queues: 1 }),
    consumerGroup('billing', { clusterRef }),
  );
  await here.ready('rpccluster/hello brokercluster/events topic/orders consumergroup/billing');
  const fromTeam = { ...clusterRef, namespace: here.namespace };
  await team.apply(
    brokerUser('team', { clusterRef: fromTeam, publish: ['team-*'], quota }),
    topic('team-news', { clusterRef: fromTeam, queues: 1 }),
  );
  await team.ready('brokeruser/team topic/team-news');
  chart = await renderMonitoring();
  prometheus = await startPrometheus(chart.PodMonitor.spec, chart.PrometheusRule.spec);
  return () => prometheus.stop();
});

test.each([
  ['sluice-rpc.json', 'hello'],
  ['sluice-broker.json', 'events'],
])('every query of the dashboard %s finds data', async (file, name) => {
  const { panels, templating } = JSON.parse(chart.ConfigMap.data[file]);
  const queries = [
    ...templating.list.slice(1).map(({ query }) => /\((.*), \w+\)/.exec(query)![1]),
    ...panels.flatMap(({ targets }) => targets.map(({ expr }) => expr)),
  ].map((query) =>
    query
      .replaceAll('$namespace', here.namespace)
      .replaceAll('$name', name)
      .replaceAll('$__rate_interval', '1m'),
  );
  const findEmpty = async () => {
    await (name === 'hello' ? slowCall() : send(1, 'x'));
    const results = await Promise.all(queries.map((query) => prometheus.query(query)));
    return queries.filter((_, at) => results[at].length === 0);
  };

  expect(queries.length).toBeGreaterThan(10);
  await eventually(findEmpty).toEqual([]);
});

test('no alert is raised while all is well, and each fault raises its own', async () => {
  await eventually(alerts).toEqual([]);
  expect(await prometheus.query('ALERTS{alertname="SluiceOperatorDown"}')).toEqual([]);

  await send(250, Buffer.alloc(8192));
  await eventually(async () => {
    // A rewrite of the files can free room for a few more messages, and the shard is then rightly writable.
    await send(4, Buffer.alloc(8192));
    await Promise.allSettled(Array.from({ length: 6 }, slowCall));
    return alerts();
  }).toEqual(['SluiceCallsShed', 'SluiceDiskFilling', 'SluiceResourceStalled', 'SluiceShardDown']);

  await here.patchSpec('brokercluster/events', {
    storage: { whenFull: 'DropOldest' },
    replication: { minInSync: 2 },
  });
  await eventually(alerts).toEqual(
    expect.arrayContaining(['SluiceFailoverUnavailable', 'SluiceUnreadMessagesDeleted']),
  );
  await eventually(alerts).not.toContain('SluiceShardDown');

  await here.patchSpec('brokercluster/events', { image: 'localhost/Not:A:Name' });
  await eventually(alerts).toContain('SluiceShardDown');
});

test('the alert for a missing operator is raised where none is scraped, and every alert has a runbook', async () => {
  const { rules } = chart.PrometheusRule.spec.groups[0];
  const { expr } = rules.find(({ alert }) => alert === 'SluiceOperatorDown');
  const sections = (await readFile('docs/monitoring.md', 'utf8')).matchAll(/^### (\w+)$/gm);

  expect(await prometheus.query(`last_over_time((${expr})[1m:] offset 1h)`)).toHaveLength(1);
  expect(rules.map(({ annotations }) => annotations.runbook_url)).toEqual(
    [...sections].map(([, name]) => `docs/monitoring.md#${name.toLowerCase()}`),
  );
});

test("Argo CD's check tells the health of live resources", async () => {
  const { data } = parse(await readFile('deploy/argocd-health.yaml', 'utf8'));
  const toLua = (value) =>
    typeof value === 'object'
      ? `{${Object.entries(value)
          .map(
            ([key, item]) =>
              `[${Array.isArray(value) ? Number(key) + 1 : JSON.stringify(key)}]=${toLua(item)}`,
          )
          .join()}}`
      : JSON.stringify(value);
  const healthOf = async ({ kind, metadata: { generation }, status }) => {
    const check = data[`resource.customizations.health.sluice.dev_${kind}`];
    return (
      await run(
        'lua5.1',
        ['-'],
        `obj = ${toLua({ metadata: { generation }, status })} print((function() ${check} end)().status)`,
      )
    ).trim();
  };
  const hello = await here.get('rpccluster/hello');
  await here.apply(topic('orphan', { clusterRef: { name: 'none' } }));
  await here.patchSpec('rpccluster/hello', { hibernated: true });

  expect(await healthOf(hello)).toBe('Healthy');
  expect(await healthOf({ ...hello, metadata: { generation: 99 } })).toBe('Progressing');
  await eventually(async () =>
    Promise.all((await here.get('rpccluster/hello brokercluster/events topic/orphan')).items.map(healthOf)),
  ).toEqual(['Suspended', 'Degraded', 'Progressing']);
});
