// The alerts on calls and on consumers, run by promtool on made-up series, so that their thresholds and delays are checked.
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
const lag = (pod, values) => ['sluice_group_lag_messages{group="g",topic="t",', pod, values];
const age = (pod, values) => ['sluice_group_oldest_message_age_seconds{group="g",topic="t",', pod, values];
const dead = (pod, values) => ['sluice_group_dead_letters{group="g",', pod, values];
const refused = (values) => ['sluice_user_refused_sends_total{user="shop/api",', 0, values];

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
  {
    when: 'a large lag grows',
    series: [lag(0, '20000+100x20')],
    alert: 'SluiceConsumerLagGrowing',
    atMinute: 11,
  },
  { when: 'a large lag falls', series: [lag(0, '90000-1000x20')], atMinute: 11 },
  { when: 'a small lag grows', series: [lag(0, '0+100x20')], atMinute: 11 },
  { when: 'a burst has only just come', series: [lag(0, '0x7 20000x12')], atMinute: 11 },
  {
    when: 'the lag is on two shards',
    series: [lag(0, '6000x20'), lag(1, '6000x20')],
    alert: 'SluiceConsumerLagGrowing',
    atMinute: 11,
  },
  { when: 'one message is stuck', series: [lag(0, '1x10'), age(0, '600+60x10')], alert: 'SluiceMessagesOld' },
  { when: 'messages are minutes old on each shard', series: [age(0, '600x10'), age(1, '600x10')] },
  {
    when: 'a growing lag is old too',
    series: [lag(0, '20000+100x20'), age(0, '600+60x20')],
    alert: 'SluiceMessagesOld',
    atMinute: 11,
  },
  { when: 'there is a dead letter', series: [dead(0, '0 0 1x8')], alert: 'SluiceDeadLetters' },
  {
    when: 'dead letters pass to a new master',
    series: [dead(0, '3x4 stale'), dead(1, '_x5 3x5')],
    alert: 'SluiceDeadLetters',
  },
  { when: 'dead letters were redriven', series: [dead(0, '3 3 0x8')] },
  {
    when: 'a user keeps being refused',
    series: [refused('0+60x10')],
    alert: 'SluiceUserOverQuota',
    atMinute: 8,
  },
  { when: 'a user was refused in one burst', series: [refused('0 0 500x8')], atMinute: 8 },
])('when $when, the alert is $alert', async ({ series, alert, atMinute = 6 }) => {
  await using folder = await mkdtempDisposable(join(tmpdir(), 'sluice-alerts-'));
  const input = series.map(([start, pod, values]) => ({
    series: `${start}namespace="a",name="shop",component="rpc",pod="shop-${pod}"}`,
    values,
  }));
  const check = {
    expr: 'count by (alertname) (ALERTS{alertstate="firing",name="shop"})',
    eval_time: `${atMinute}m`,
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
