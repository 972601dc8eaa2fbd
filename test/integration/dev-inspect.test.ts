import { once } from 'node:events';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { WebSocket } from 'ws';
import { startDev } from '../support/dev.ts';
import { freePort } from '../support/rocketmq.ts';
import { rpcCluster } from '../support/resources.ts';
import { request } from '../support/rpc-client.ts';
import { until } from '../support/until.ts';

const source = (answer) =>
  `export function look({ secret }) {\n  return ${answer};\n}\nexport const ping = () => 1;`;

/** Attaches as a debugger does. */
async function attach(port) {
  const list = () => fetch(`http://127.0.0.1:${port}/json/list`).then((response) => response.json());
  const [{ webSocketDebuggerUrl: url }] = await until(() => list().catch(() => undefined));
  const socket = new WebSocket(url).on('error', () => undefined);
  const heard = [];
  socket.on('message', (data: Buffer) => heard.push(JSON.parse(data.toString())));
  await once(socket, 'open');
  let lastId = 0;
  return {
    closed: once(socket, 'close'),
    next: (method) => until(() => heard.find((it) => it.method === method)?.params),
    send(method, params?) {
      const id = ++lastId;
      socket.send(JSON.stringify({ id, method, params }));
      return until(() => heard.find((it) => it.id === id)?.result);
    },
  };
}

test('a breakpoint holds past timeouts and deadlines, and the debugger can attach again after a reload', async () => {
  const dir = await mkdtemp(join(tmpdir(), 'sluice-inspect-'));
  onTestFinished(() => rm(dir, { recursive: true }));
  const [path, port] = [join(dir, 'shop.mjs'), await freePort()];
  await writeFile(path, source(1));
  const methods = { look: { timeout: '100ms', priority: 'High' } };
  await using dev = await startDev({
    manifests: [rpcCluster('shop', { module: { path }, methods, workers: { min: 2 } })],
    args: ['--inspect-port', String(port)],
  });
  const { http } = await dev.endpoints('shop');
  const ask = async (method, headers = {}) =>
    (
      await fetch(http, { method: 'POST', headers, body: JSON.stringify(request(method, { secret: 7 })) })
    ).json();
  const debug = await attach(port);
  await debug.send('Debugger.enable');
  await debug.send('Debugger.setBreakpointByUrl', { urlRegex: 'shop\\.mjs$', lineNumber: 1 });

  const looked = ask('look');
  const [{ callFrameId }] = (await debug.next('Debugger.paused')).callFrames;
  const { result } = await debug.send('Debugger.evaluateOnCallFrame', { callFrameId, expression: 'secret' });
  // Any other worker would have been replaced as stuck long before this call gives up.
  expect((await ask('ping', { 'sluice-timeout-ms': '3000' })).error.code).toBe(-32_002);
  await debug.send('Debugger.resume');

  expect([result.value, (await looked).result]).toEqual([7, 1]);
  const { replacements, tuning } = await dev.status('shop');
  expect([replacements ?? [], tuning.changes ?? []]).toEqual([[], []]);

  await writeFile(path, source(2));
  await debug.closed;
  await (await attach(port)).send('Debugger.enable');
  expect((await ask('look')).result).toBe(2);
});
