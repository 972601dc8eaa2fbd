import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdtemp, rename, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseAllDocuments } from 'yaml';
import { run } from './kubectl.ts';

/** Returns the chart's objects by their kind, with all its monitoring turned on. */
export async function renderMonitoring() {
  const values =
    'monitoring.podMonitor=true,monitoring.alerts=true,monitoring.dashboards=true,crds.install=false';
  const text = await run('helm', ['template', 'charts/sluice', '--kube-version=1.34.0', '--set', values]);
  return Object.fromEntries(parseAllDocuments(text).map((it) => [it.get('kind'), it.toJS()]));
}

async function findTargets(selector, endpoint) {
  const labels = Object.entries(selector.matchLabels).map((pair) => pair.join('='));
  const { items } = JSON.parse(
    await run('kubectl', ['get', 'pods', '-A', '-l', labels.join(), '-o', 'json']),
  );
  return items
    .filter(({ status }) => status.podIP)
    .map(({ metadata, spec, status }) => ({
      targets: [
        `${status.podIP}:${spec.containers[0].ports.find(({ name }) => name === endpoint.port).containerPort}`,
      ],
      labels: {
        namespace: metadata.namespace,
        pod: metadata.name,
        ...Object.fromEntries(
          Object.entries(metadata.labels).map(([key, value]) => [
            `__meta_kubernetes_pod_label_${key.replaceAll(/\W/g, '_')}`,
            value,
          ]),
        ),
      },
    }));
}

/** Runs Prometheus on the pods that a PodMonitor selects now, with the labels that the Prometheus Operator would give. */
export async function startPrometheus({ selector, podMetricsEndpoints: [endpoint] }, rules: object) {
  const job = {
    job_name: 'sluice',
    honor_labels: endpoint.honorLabels,
    file_sd_configs: [{ files: ['targets.json'] }],
    relabel_configs: endpoint.relabelings.map((it) => ({
      source_labels: it.sourceLabels,
      target_label: it.targetLabel,
    })),
  };
  const folder = await mkdtemp(join(tmpdir(), 'sluice-prometheus-'));
  // The cluster's network is private, and each of the test files that run at once has a pool id of its own.
  const address = `127.0.0.1:${9090 + Number(process.env.VITEST_POOL_ID)}`;
  const discover = async () => {
    const draft = join(folder, randomUUID());
    await writeFile(draft, JSON.stringify(await findTargets(selector, endpoint)));
    await rename(draft, join(folder, 'targets.json'));
  };
  await discover();
  const global = { scrape_interval: '2s', evaluation_interval: '2s' };
  await writeFile(join(folder, 'rules.yaml'), JSON.stringify(rules));
  await writeFile(
    join(folder, 'prometheus.yml'),
    JSON.stringify({ global, rule_files: ['rules.yaml'], scrape_configs: [job] }),
  );
  const flags = [
    '--config.file=prometheus.yml',
    '--storage.tsdb.path=data',
    `--web.listen-address=${address}`,
    '--log.level=error',
  ];
  const child = spawn('prometheus', flags, { cwd: folder, stdio: 'inherit' });
  const closed = once(child, 'close');
  const evaluate = async (query: string): Promise<{ metric: Record<string, string>; value: string }[]> => {
    const response = await fetch(
      `http://${address}/api/v1/query?${new URLSearchParams({ query }).toString()}`,
    );
    const { data, error } = await response.json();
    if (error) throw new Error(`${query}: ${error}`);
    return data.result
      .map(({ metric, value }) => ({ metric, value: value[1] }))
      .filter(({ value }) => value !== 'NaN');
  };
  return {
    /** Scrapes the pods that the PodMonitor selects by now. */
    discover,
    evaluate,
    /** The labels of each series. */
    query: async (query: string) => (await evaluate(query)).map(({ metric }) => metric),
    async stop() {
      child.kill();
      await closed;
      await rm(folder, { recursive: true });
    },
  };
}
