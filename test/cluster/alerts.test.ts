// The alerts on calls, run by promtool on made-up series, so that their thresholds and delays are checked.
import { mkdtempDisposable, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { run } from './kubectl.ts';

/** A counter that rises by so much each minute. */
const calls = (pod, outcome, perMinute) => [
  `sluice_method_calls_total{method="pay",outcome="${outcome}",`,
  pod,
  `0+${perMinute}x10`,
];
const hung = (values) => ['sluice_method_calls_hung{method="pay",', 0, values];
const lost = (values) => ['sluice_worker_replacements_total{reason="WorkerCrashed",', 0, values];

test.each([
  { when: 'every call times out', series: [calls(0, 'late', 60)], alert: 'SluiceCallsFailing' },
  { when: 'a call fails each minute', series: [calls(0, 'failed', 1)], alert: 'SluiceCallsFailing' },
  {
    when: 'one pod is ill',
    series: [calls(0, 'failed', 10), calls(1, 'timely', 6000)],
    alert: 'SluiceCallsFailing',
  },
  { when: 'few calls fail', series: [calls(0, 'failed', 10), calls(0, 'timely', 6000)] },
  { when: 'one call failed', series: [calls(0, 'failed', 0).with(2, '0 0 1x8')] },
  { when: 'callers cancel', series: [calls(0, 'cancelled', 60), calls(0, 'failed', 0)] },
  { when: 'calls hang', series: [hung('0 0 0 0 5x6')], alert: 'SluiceCallsHanging' },
  { when: 'calls have only just hung', series: [hung('0 0 0 0 0 0 5')] },
  { when: 'workers keep crashing', series: [lost('0+1x10')], alert: 'SluiceWorkersLost' },
  { when: 'one worker crashed', series: [lost('0 0 1x8')] },
])('when $when, the alert is $alert', async ({ series, alert }) => {
  await using folder = await mkdtempDisposable(join(tmpdir(), 'sluice-alerts-'));
  const input = series.map(([start, pod, values]) => ({
    series: `${start}namespace="a",name="shop",component="rpc",pod="shop-${pod}"}`,
    values,
  }));
  const check = {
    expr: 'count by (alertname) (ALERTS{alertstate="firing",name="shop"})',
    eval_time: '6m',
    exp_samples: alert ? [{ labels: `{alertname="${alert}"}`, value: 1 }] : [],
  };
  const file = join(folder.path, 'test.yaml');
  await writeFile(
    file,
    JSON.stringify({
      rule_files: [resolve('charts/sluice/monitoring/alerts.yaml')],
      tests: [{ interval: '1m', input_series: input, promql_expr_test: [check] }],
    }),
  );

  expect(await run('promtool', ['test', 'rules', file])).toContain('SUCCESS');
});
