import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { EXAMPLES, sluice, startDev } from '../support/dev.ts';
import { JAVA_VERSIONS, buildJavaClient } from './java-client.ts';

const missingFrom = (received, sent) => new Set(sent).difference(new Set(received)).size;

describe.each(JAVA_VERSIONS)('the Java client %s', (version) => {
  let dev, java, cluster;

  beforeAll(async () => {
    java = await buildJavaClient(version);
    dev = await startDev({ files: [`${EXAMPLES}/events.yaml`] });
    cluster = {
      nameServer: (await dev.endpoints('events')).nameServer,
      credentials: await dev.credentials('events'),
    };
  });
  afterAll(() => dev?.stop());

  async function produce(options) {
    await using producer = java({ ...cluster, role: 'producer', ...options });
    return await producer.finished();
  }

  test.each([
    { when: 'no credentials', options: { credentials: undefined }, cause: /not signed/ },
    {
      when: 'a wrong secret',
      options: { credentials: { accessKey: 'a', secretKey: 'b' } },
      cause: /does not match/,
    },
  ])('a send with $when fails and names the cause', async ({ options, cause }) => {
    const { acknowledged, failed } = await produce({ topic: 'orders', count: 1, ...options });

    expect(acknowledged).toEqual([]);
    expect(failed).toEqual([expect.stringMatching(cause)]);
  });

  test('no send fails when IO threads come and go, and a client that can move reaches the new one', async () => {
    await using producer = java({ ...cluster, role: 'producer', topic: 'moving', threads: 8 });
    const resize = (...flags) => sluice(['resize', 'events', ...flags, '--data-dir', dev.dataDir]);
    const goOn = async () => {
      const before = producer.acknowledged.length;
      await expect.poll(() => producer.acknowledged.length).toBeGreaterThan(before + 2000);
    };
    const secondThread = async () => {
      const { metrics } = (await dev.status('events')).members.find(({ role }) => role === 'master');
      const text = await (await fetch(metrics)).text();
      return Number(/utilization_ratio\{pool="io",thread="1"\} (.*)/.exec(text)?.[1] ?? 0);
    };
    await resize('--io-threads', '1');
    await goOn();

    await resize('--io-threads', '2');
    await goOn();
    await expect.poll(async () => (await secondThread()) > 0.05).toBe(version !== '4.9.8');
    await resize('--io-threads', '1');
    await goOn();
    await resize('--auto');

    expect((await producer.stop()).failed).toEqual([]);
  });

  test('two consumers share the queues, and get every acknowledged message though the master is killed', async () => {
    const options = { ...cluster, role: 'push', topic: 'orders', group: 'billing' };
    await using first = java(options);
    await using second = java(options);
    await using producer = java({ ...cluster, role: 'producer', topic: 'orders', threads: 4 });
    await expect.poll(() => Math.min(first.received.length, second.received.length)).toBeGreaterThan(500);
    const [{ master, epoch }] = (await dev.status('events')).shards;

    process.kill((await dev.ps('events')).find(({ name }) => name === master).pid, 'SIGKILL');

    await expect.poll(async () => (await dev.status('events')).shards[0].epoch).toBeGreaterThan(epoch);
    const before = producer.acknowledged.length;
    await expect.poll(() => producer.acknowledged.length).toBeGreaterThan(before + 1000);
    const { acknowledged } = await producer.stop();
    await expect.poll(() => missingFrom([...first.received, ...second.received], acknowledged)).toBe(0);
    expect([...first.failed, ...second.failed]).toEqual([]);
  });
});
