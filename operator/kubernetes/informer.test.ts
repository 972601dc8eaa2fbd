import type { ServerResponse } from 'node:http';
import { pino } from 'pino';
import { expect, onTestFinished, test } from 'vitest';
import { scriptedApi } from '../../test/support/scripted-api.ts';
import { Informer } from './informer.ts';
import type { KubeObject } from './objects/resources.ts';

const PATIENT = { timeout: 30_000 };
const pod = (name: string, version: number) => ({
  metadata: { name, namespace: 'n', resourceVersion: `${version}` },
});
const line = (type: string, object: object) => `${JSON.stringify({ type, object })}\n`;

type Step = (response: ServerResponse) => unknown;
const list =
  (version: number, items: object[], token?: string): Step =>
  (response) =>
    response.end(JSON.stringify({ items, metadata: { resourceVersion: `${version}`, continue: token } }));
const send =
  (type: string, object: object): Step =>
  (response) =>
    response.write(line(type, object));

/** Each request is answered by the next step. */
async function watchThrough(...steps: Step[]) {
  const queries: Record<string, string>[] = [];
  const client = await scriptedApi(({ query }, response) => steps[queries.push(query) - 1]?.(response));
  const changes: string[] = [];
  const informer = new Informer<KubeObject>(client, pino({ enabled: false }), {
    kind: 'Pod',
    labelSelector: 'a=b',
    changed: ({ metadata }, isGone) => changes.push(`${isGone ? '-' : '+'}${metadata.name}`),
  });
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  await informer.start(stop.signal);
  return { informer, changes, queries };
}

test('start outlasts a failed list, and resolves only when every page is in', async () => {
  const { informer, queries } = await watchThrough(
    (response) => response.writeHead(503).end('busy'),
    list(5, [pod('a', 1)], 'more'),
    list(5, [pod('b', 2)]),
  );

  expect(informer.list('n').map(({ metadata }) => metadata.name)).toEqual(['a', 'b']);
  expect(queries[2]).toMatchObject({ continue: 'more', labelSelector: 'a=b' });
});

test.each<[string, Step]>([
  ['a reset', (response) => response.destroy()],
  ['a 500', (response) => response.writeHead(500).end()],
  ['a 429', (response) => response.writeHead(429).end()],
  ['an error in the stream', send('ERROR', { code: 500 })],
])('after %s the watch resumes from the last bookmark', async (_, fault) => {
  const bookmark: Step = (response) => response.end(line('BOOKMARK', pod('', 7)));
  const { changes, queries } = await watchThrough(list(5, []), bookmark, fault, send('ADDED', pod('a', 8)));

  await expect.poll(() => changes, PATIENT).toEqual(['+a']);
  expect(queries[3]).toMatchObject({ watch: 'true', resourceVersion: '7', labelSelector: 'a=b' });
});

test.each<[string, Step]>([
  ['as a status', (response) => response.writeHead(410).end()],
  ['in the stream', send('ERROR', { code: 410 })],
])('after a 410 %s it lists again and tells only the differences', async (_, fault) => {
  const { changes } = await watchThrough(
    list(5, [pod('same', 1), pod('gone', 2), pod('changed', 3)]),
    fault,
    list(9, [pod('same', 1), pod('changed', 8)]),
  );

  await expect.poll(() => changes.slice(3), PATIENT).toEqual(['-gone', '+changed']);
});

test('after watches that bring nothing, as from a restored etcd, it lists again', async () => {
  const empty = Array.from({ length: 4 }, (): Step => (response) => response.end());
  const { changes } = await watchThrough(list(900, [pod('lost', 900)]), ...empty, list(7, [pod('old', 3)]));

  await expect.poll(() => changes, PATIENT).toEqual(['+lost', '-lost', '+old']);
});

test('a watch that goes silent is given up and started again', async () => {
  const { changes } = await watchThrough(
    list(5, []),
    (response) => response.flushHeaders(),
    send('ADDED', pod('a', 8)),
  );

  await expect.poll(() => changes, { timeout: 50_000 }).toEqual(['+a']);
});

test('a remembered write is not undone by an older event, and never revives a deleted object', async () => {
  const watch = Promise.withResolvers<ServerResponse>();
  const { informer, changes } = await watchThrough(list(5, []), watch.resolve);
  const stream = await watch.promise;

  informer.remember(pod('a', 7));
  stream.write(line('ADDED', pod('a', 6)));
  await expect.poll(() => changes, PATIENT).toEqual(['+a']);
  expect(informer.get('n', 'a')?.metadata.resourceVersion).toBe('7');

  stream.write(line('DELETED', pod('a', 9)));
  await expect.poll(() => changes, PATIENT).toEqual(['+a', '-a']);
  informer.remember(pod('a', 8));
  expect(informer.get('n', 'a')).toBeUndefined();
});
