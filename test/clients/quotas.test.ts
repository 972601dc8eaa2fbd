// Each stock client under a small quota, as a BrokerUser of its own.
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, test } from 'vitest';
import { type Dev, startDev } from '../support/dev.ts';
import { serverCertificate } from '../support/pod.ts';
import { brokerCluster, brokerUser, secret, topic } from '../support/resources.ts';
import { until } from '../support/until.ts';
import { CLIENTS, LIBRARIES } from './clients.ts';
import { startDriver } from './driver.ts';
import { SDKS } from './sdk/commands.ts';

const quota = { publishBytesPerSecond: 12_000, consumeBytesPerSecond: 24_000 };
/** Clients compress larger bodies. */
const BODY_BYTES = 4000;
const CASES = [
  ...LIBRARIES.map((client) => ({ client, command: CLIENTS[client].command, port: 'nameServer' }) as const),
  ...Object.entries(SDKS).map(([client, command]) => ({ client, command, port: 'grpc' }) as const),
].map((it) => ({ ...it, name: it.client.toLowerCase().replaceAll(/\W+/g, '-') }));

let dev: Dev;

beforeAll(async () => {
  const { cert, key } = await serverCertificate();
  const clusterRef = { name: 'events' };
  dev = await startDev({
    manifests: [
      secret('tls', { 'tls.crt': cert, 'tls.key': key }),
      brokerCluster('events', { replicasPerShard: 1, tls: { secretName: 'tls', mode: 'Permissive' } }),
      ...CASES.flatMap(({ name }) => [
        topic(name, { clusterRef, queues: 4 }),
        brokerUser(`${name}-user`, { clusterRef, publish: [name], subscribe: [name], groups: [name], quota }),
      ]),
    ],
  });
});
afterAll(() => dev?.stop());

test.concurrent.for(CASES)(
  '$client is slowed by its quotas, goes on after a refusal, and loses nothing',
  async ({ client, command, port, name }, { expect }) => {
    const folder = (await dev.status(`${name}-user`)).credentials!;
    const [accessKey, secretKey] = await Promise.all(
      ['accessKey', 'secretKey'].map((file) => readFile(join(folder, file), 'utf8')),
    );
    const nameServer = (await dev.endpoints('events'))[port];
    const keys = { accessKey: accessKey!, secretKey: secretKey! };
    await using driver = await startDriver(`${client} quotas`, command, { nameServer, keys });
    const producer = await driver.producer({ group: name, topic: name });
    const acknowledged: string[] = [];
    const send = async (label: string) => {
      const body = label.padEnd(BODY_BYTES, '.');
      await producer.send(name, { body });
      acknowledged.push(body);
    };
    /** The first second's worth and one more message pass at once. */
    const leastMsFor = (count: number, bytesPerSecond: number) =>
      (((count - 2) * BODY_BYTES) / bytesPerSecond - 1) * 1000;

    const startMs = Date.now();
    for (let at = 0; at < 12; at++) await send(`slowed ${at}`);
    expect(Date.now() - startMs).toBeGreaterThan(leastMsFor(12, quota.publishBytesPerSecond));

    // This is the quota of over half a minute, so the client's own retries cannot get it through.
    const burst = await Promise.allSettled(Array.from({ length: 100 }, (_, at) => send(`burst ${at}`)));
    const failures = burst.flatMap((it) => (it.status === 'rejected' ? [String(it.reason)] : []));
    expect(failures.length).toBeGreaterThan(0);
    for (const failure of failures) expect(failure).toMatch(/is over its quota|still failed/);
    await until(
      () =>
        send('afterwards').then(
          () => true,
          () => false,
        ),
      90_000,
    );

    const readFromMs = Date.now();
    const consumer = await driver.consumer({ group: name, topic: name });
    await expect.poll(() => acknowledged.filter((it) => !consumer.bodies().includes(it)).length).toBe(0);
    expect(Date.now() - readFromMs).toBeGreaterThan(
      leastMsFor(acknowledged.length, quota.consumeBytesPerSecond),
    );
  },
);
