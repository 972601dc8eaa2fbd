// These cases share one `sluice dev`, whose services call each other and log.
import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { call } from '../support/call-load.ts';
import { type Dev, sluice, startDev } from '../support/dev.ts';
import { followLogs, logItems } from '../support/logs.ts';
import { serverCertificate } from '../support/pod.ts';
import { brokerCluster, rpcCluster } from '../support/resources.ts';
import { until } from '../support/until.ts';

const TRACE_ID = '4bf92f3577b34da6a3ce929d0e0e4736';
const TRACEPARENT = `00-${TRACE_ID}-00f067aa0ba902b7-01`;
const module = { path: join(import.meta.dirname, 'fixtures/dev-neighbour.mjs') };
const hooked = `
  import { defineService } from 'sluice-operator';
  export default defineService({
    start: ({ log }) => log.info('warming up'),
    methods: { whoAmI: () => 'vault' },
  });`;

let dev: Dev;
let ca: string;

function neighbour(name: string, namespace: string, spec: object = {}) {
  const env = [{ name: 'WHO', value: name }];
  return { ...rpcCluster(name, { module, env, ...spec }), metadata: { name, namespace } };
}

const ask = async (name: string, method: string, params?: object) =>
  call((await dev.endpoints(name)).http, method, params);

beforeAll(async () => {
  const { cert, key } = await serverCertificate('vault-rpc.default.svc');
  ca = cert;
  const stringData = { 'tls.crt': cert, 'tls.key': key };
  dev = await startDev({
    verbose: false,
    manifests: [
      neighbour('orders', 'default'),
      neighbour('billing', 'shop', { workers: { isolation: 'Process' } }),
      rpcCluster('vault', { module: { inline: hooked }, tls: { secretName: 'vault' } }),
      { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'vault' }, stringData },
      brokerCluster('events', { replicasPerShard: 1 }),
    ],
  });
});
afterAll(() => dev?.stop());

describe.each([
  { caller: 'orders', workers: 'threads', other: 'billing', namespace: 'shop' },
  { caller: 'billing', workers: 'processes', other: 'orders', namespace: 'default' },
])('code in $workers', ({ caller, other, namespace }) => {
  const reach = (client: string, host: string, extra?: unknown) =>
    ask(caller, 'reach', { client, host, extra });

  test.each(['fetch', 'webSocket', 'sluice', 'http', 'http2', 'grpc', 'dns'])(
    'reaches a Service under each of its names with %s',
    async (client) => {
      const answerOf = (name: string) => (['fetch', 'webSocket', 'sluice'].includes(client) ? name : true);

      expect(await reach(client, `${caller}-rpc`)).toBe(answerOf(caller));
      for (const end of ['', '.svc', '.svc.cluster.local', '.svc.cluster.local.'])
        expect(await reach(client, `${other}-rpc.${namespace}${end}`)).toBe(answerOf(other));
    },
  );

  test('verifies a certificate against the name that it called', async () => {
    expect(await reach('https', 'vault-rpc.default.svc', ca)).toBe(true);
    expect(await reach('grpc', 'vault-rpc.default.svc', ca)).toBe(true);
    expect(await reach('sluice', 'vault-rpc.default.svc', ca)).toBe('vault');
    expect(await reach('https', 'vault-rpc.default', ca)).toBe('ERR_TLS_CERT_ALTNAME_INVALID');
  });

  test("reaches a broker's Services", async () => {
    for (const port of [9876, 10911, 8081])
      expect(await reach('tcp', 'events-broker.default', port)).toBe(true);
    for (const port of [10911, 10909]) expect(await reach('tcp', 'events-broker-0.default', port)).toBe(true);
  });

  test('reaches other hosts as before', async () => {
    const server = createServer((socket) => socket.destroy()).listen(0, '127.0.0.1');
    onTestFinished(() => void server.close());
    await once(server, 'listening');

    expect(await reach('tcp', 'localhost', (server.address() as AddressInfo).port)).toBe(true);
  });
});

describe('sluice logs', () => {
  const run = (...args: string[]) => sluice(['logs', ...args, '--no-follow', '--data-dir', dev.dataDir]);
  const messages = async (...args: string[]) =>
    logItems((await run('orders', '-o', 'json', ...args)).stdout).map(({ msg }) => msg);

  beforeAll(async () => {
    await fetch((await dev.endpoints('orders')).http, {
      method: 'POST',
      headers: { 'content-type': 'application/json', traceparent: TRACEPARENT },
      body: JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'say', params: { text: 'traced' } }),
    });
    await ask('orders', 'say', { text: 'slow', level: 'warn', fields: { ms: 70 } });
    await ask('orders', 'fail').catch(() => undefined);
    await ask('orders', 'print', { text: 'plain \u001B[2J' });
    await until(() => dev.output().includes('plain'));
  });

  test("sluice dev shows the user's lines in the same form, and hides Sluice's routine ones", async () => {
    const { stdout } = await run('orders', '--tail', '4');

    expect(stdout).toMatch(/^orders-rpc-0 \| [\d:.]+ WARN {2}slow method=say ms=70 thread=worker-\d+$/m);
    expect(stdout).toMatch(/ERROR a call failed[^]*\| +Error: out of tea\n[^]*caused by Error: no leaves/);
    expect(stdout).toContain('plain \\u001b[2J');
    for (const line of stdout.split('\n')) expect(dev.output()).toContain(line);
    expect(dev.output()).toMatch(/^vault-rpc-0 \| \S+ INFO {2}warming up/m);
    expect(dev.output()).not.toContain('listening');
  });

  test('filters by level, method, trace and time, and counts only the lines that pass', async () => {
    const results = await Promise.all([
      messages('--level', 'warn'),
      messages('--method', 'say', '--tail', '1'),
      messages('--trace', TRACEPARENT),
      messages('--since', '1h', '--member', 'orders-rpc-0'),
      messages('--since', '2100-01-01'),
    ]);

    expect(results).toEqual([
      ['slow', 'a call failed'],
      ['slow'],
      ['traced'],
      expect.arrayContaining(['listening', 'plain \u001B[2J']),
      [],
    ]);
  });

  test('says what is wrong with a name, a member or a level', async () => {
    const results = await Promise.all([
      run('order'),
      run('orders', '--member', 'orders-rpc-9'),
      run('orders', '--level', 'loud'),
    ]);

    expect(results).toMatchObject([
      { code: 1, stderr: '"order" was not found; did you mean "orders"?\n' },
      {
        code: 1,
        stderr: expect.stringContaining('has no member "orders-rpc-9"; did you mean "orders-rpc-0"?'),
      },
      { code: 1, stderr: expect.stringContaining('trace, debug, info, warn, error, fatal') },
    ]);
  });

  test('follows a member through a crash, and ends with its reader or with sluice dev', async () => {
    const args = ['orders', '--level', 'warn', '--tail', '1', '--data-dir', dev.dataDir];
    await using logs = followLogs(args);
    await using head = followLogs(args);
    await expect
      .poll(() => [logs.messages(), head.messages()])
      .toEqual([['a call failed'], ['a call failed']]);

    head.stopReading();
    process.kill((await dev.ps('orders'))[0]!.pid!, 'SIGKILL');
    await expect.poll(logs.messages).toContain('the process was killed by SIGKILL; starting it again');
    await expect.poll(() => ask('orders', 'say', { text: 'back', level: 'warn' })).toBeNull();
    await expect.poll(() => logs.messages().slice(2)).toEqual(['back']);
    await dev.stop();

    expect([await head.exited, head.notices()]).toEqual([0, '']);
    expect([await logs.exited, logs.notices()]).toEqual([0, expect.stringContaining('has stopped')]);
  });
});
