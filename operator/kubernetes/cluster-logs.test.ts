import type { ServerResponse } from 'node:http';
import { expect, onTestFinished, test } from 'vitest';
import { scriptedApi } from '../../test/support/scripted-api.ts';
import type { Cluster } from '../api/kinds.ts';
import { ClusterLogs } from './cluster-logs.ts';

const cluster = { kind: 'RpcCluster', metadata: { name: 'a', namespace: 'default' } } as Cluster;
const at = (fraction: string, text: string) => `2030-01-31T09:00:07.${fraction}Z ${text}\n`;

type Answer = (response: ServerResponse, query: Record<string, string>) => unknown;

/** Each pod's requests for its log get its answers in turn, and then stay open. */
async function openLogs(answers: Record<string, Answer[]>) {
  const items = Object.keys(answers).map((name) => ({ metadata: { name, namespace: 'default', uid: name } }));
  const client = await scriptedApi(({ path, query }, response) => {
    const [, pod] = /pods\/(.*)\/log$/.exec(path) ?? [];
    if (pod) answers[pod]!.shift()?.(response, query);
    else if (!query.watch) response.end(JSON.stringify({ items, metadata: { resourceVersion: '1' } }));
  });
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  const notices: string[] = [];
  const logs = await ClusterLogs.open(client, cluster, {
    signal: stop.signal,
    notify: (it) => notices.push(it),
  });
  const earlier = (await Array.fromAsync(logs.earlier())).map(({ text }) => text);
  return { logs, earlier, notices };
}

test('a connection that is cut loses no line and repeats none, even of lines with one time', async () => {
  const lines = [at('1', 'a'), at('25', 'b'), at('25', 'c'), at('3', 'd')];
  const { logs, earlier, notices } = await openLogs({
    a: [
      (response) => response.end(lines.slice(0, 2).join('')),
      (response) => response.write(lines.join('').slice(0, -2), () => response.socket!.end()),
      (response, { sinceTime }) => response.write(lines.join('') + at('4', `since ${sinceTime}`)),
    ],
  });
  const later: string[] = [];

  void logs.follow(async ({ text }) => void later.push(text));

  await expect.poll(() => later, { timeout: 10_000 }).toEqual(['c', 'd', 'since 2030-01-31T09:00:07Z']);
  expect([earlier, notices]).toEqual([['a', 'b'], []]);
});

test('a pod that cannot be read is named, and the others are still read', async () => {
  const { earlier, notices } = await openLogs({
    away: [(response) => response.writeHead(500).end('{"message": "no route to host"}')],
    pending: [(response) => response.writeHead(204).end()],
    well: [(response) => response.end(at('1', 'hi'))],
  });

  expect([earlier, notices]).toEqual([['hi'], ['cannot read the log of away: no route to host']]);
});
