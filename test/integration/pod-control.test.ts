import { on, once } from 'node:events';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { issueCertificates } from '../../operator/control/certificates.ts';
import { operatorIdentity } from '../../operator/control/identity.ts';
import { certificates, startRpcPod } from '../support/pod.ts';
import { post, request } from '../support/rpc-client.ts';
import { startTestService } from '../support/rpc-module.ts';

let pod;
beforeAll(async () => void (pod = await startTestService({ name: 'hello-0', sizes: { ioThreads: 2 } })));
afterAll(() => pod.stop());

test('a new connection gets hello and then the latest report', async () => {
  const socket = pod.dialControl();

  const notices = [];
  for await (const [data] of on(socket, 'message')) if (notices.push(JSON.parse(data)) === 2) break;
  socket.terminate();

  expect(notices).toMatchObject([
    { type: 'hello', memberName: 'hello-0', pid: pod.process.pid },
    { type: 'report', report: { ready: true, sizes: { handlers: 30, ioThreads: 2, workers: 1 } } },
  ]);
  // An operator of 0.1.0 drops the connection of a pod whose report lacks this field.
  expect(notices[1].report.settledMs).toBeTypeOf('number');
});

test('a pod whose core is frozen greets a new connection with no report', async () => {
  const freezing = `export const answer = () => 1;
    export class CallQueue {
      push() { Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 60_000); }
      take() {}
      remove() {}
    }`;
  await using frozen = await startRpcPod(freezing, {
    scheduler: { queueType: 'Custom' },
    sizes: { handlers: 1 },
  });
  const greeting = async () => {
    const socket = frozen.dialControl();
    const types = [];
    socket.once('open', () =>
      socket.send(JSON.stringify({ type: 'command', id: 1, command: { name: 'inspect' } })),
    );
    for await (const [data] of on(socket, 'message'))
      if (types.push(JSON.parse(data).type) && types.includes('answer')) break;
    socket.terminate();
    return types;
  };
  expect(await greeting()).toContain('report');

  post(frozen, [request('answer'), request('answer', undefined, 2)]).catch(() => undefined);

  await expect.poll(greeting, { interval: 300 }).toEqual(['hello', 'answer']);
});

const stranger = operatorIdentity({ data: await issueCertificates(), location: 'another cluster' });

test.each([
  ['a member of its own cluster', { cert: certificates['tls.crt'], key: certificates['tls.key'] }, /403/],
  [
    "another cluster's operator",
    { cert: stranger.cert, key: stranger.key },
    /hang up|ECONNRESET|EPIPE|alert/,
  ],
  ['a client with no certificate', { cert: undefined, key: undefined }, /hang up|ECONNRESET|EPIPE|alert/],
])('the control port turns away %s', async (_who, identity, why) => {
  const [error] = await once(pod.dialControl(identity), 'error');

  expect(error.message).toMatch(why);
});

test('the control port turns away another version of the protocol', async () => {
  const [error] = await once(pod.dialControl({}, 'control.v2.sluice.dev'), 'error');

  expect(error.message).toContain('400');
});

test.each([
  ['is not JSON', '{', /JSON/],
  [
    'breaks the schema',
    '{"type":"resize","sizes":{"handlers":0,"ioThreads":1,"workers":1}}',
    /sizes\.handlers/,
  ],
])('a directive that %s closes the connection with the cause', async (_what, text, cause) => {
  const socket = pod.dialControl();
  await once(socket, 'open');

  socket.send(text);
  const [code, reason] = await once(socket, 'close');

  expect([code, reason.toString()]).toEqual([1008, expect.stringMatching(cause)]);
  expect((await pod.probe('/readyz')).status).toBe(200);
});

test('/metrics adds up the stages of every IO thread', async () => {
  await pod.until(() => pod.report.load.ioThreads.length === 2);
  await Promise.all(Array.from({ length: 6 }, () => post(pod, request('sleep', { ms: 20 }))));
  const lines = async () => (await pod.probe('/metrics')).text.split('\n');

  await expect
    .poll(lines)
    .toEqual(
      expect.arrayContaining([
        ...['read', 'queue', 'handler', 'write'].map(
          (it) => `sluice_stage_duration_seconds_count{stage="${it}"} 6`,
        ),
        'sluice_stage_duration_seconds_bucket{stage="handler",le="0.008192"} 0',
        'sluice_stage_duration_seconds_bucket{stage="handler",le="+Inf"} 6',
        'sluice_calls_total{executor="default",outcome="completed"} 6',
        'sluice_handlers{executor="default"} 30',
        'sluice_threads{pool="io"} 2',
      ]),
    );
  expect((await lines()).filter((line) => !/^(#|sluice_|$)/.test(line))).toEqual([]);
});
