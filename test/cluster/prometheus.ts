import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { run } from './kubectl.ts';

/** The cluster's network is private, so the port is free. */
const ADDRESS = '127.0.0.1:9090';

/** Runs Prometheus on the pods that a PodMonitor selects now, with the labels that the Prometheus Operator would give. */
export async function startPrometheus({ selector, podMetricsEndpoints: [endpoint] }, rules: object) {
  const labels = Object.entries(selector.matchLabels).map((pair) => pair.join('='));
  const { items } = JSON.parse(
    await run('kubectl', ['get', 'pods', '-A', '-l', labels.join(), '-o', 'json']),
  );
  const targets = items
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
  const job = {
    job_name: 'sluice',
    honor_labels: endpoint.honorLabels,
    static_configs: targets,
    relabel_configs: endpoint.relabelings.map((it) => ({
      source_labels: it.sourceLabels,
      target_label: it.targetLabel,
    })),
  };
  const folder = await mkdtemp(join(tmpdir(), 'sluice-prometheus-'));
  const global = { scrape_interval: '2s', evaluation_interval: '2s' };
  await writeFile(join(folder, 'rules.yaml'), JSON.stringify(rules));
  await writeFile(
    join(folder, 'prometheus.yml'),
    JSON.stringify({ global, rule_files: ['rules.yaml'], scrape_configs: [job] }),
  );
  const flags = [
    '--config.file=prometheus.yml',
    '--storage.tsdb.path=data',
    `--web.listen-address=${ADDRESS}`,
    '--log.level=error',
  ];
  const child = spawn('prometheus', flags, { cwd: folder, stdio: 'inherit' });
  const closed = once(child, 'close');
  return {
    /** The labels of each series. */
    async query(query: string): Promise<Record<string, string>[]> {
      const response = await fetch(
        `http://${ADDRESS}/api/v1/query?${new URLSearchParams({ query }).toString()}`,
      );
      const { data, error } = await response.json();
      if (error) throw new Error(`${query}: ${error}`);
      return data.result.filter(({ value }) => value[1] !== 'NaN').map(({ metric }) => metric);
    },
    async stop() {
      child.kill();
      await closed;
      await rm(folder, { recursive: true });
    },
  };
}
