// Apache Kafka from Maven Central, on free ports of 127.0.0.1. Its first broker is also its controller.
import { execFile, spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { resolveClasspath, SHORT_LIVED_JVM } from '../../support/maven.ts';
import { freePort } from '../../support/rocketmq.ts';
import { type BrokerPlan, QUEUES } from './brokers.ts';
import type { Load } from './compare.ts';
import { startJavaClient } from './java-load.ts';

export const KAFKA_VERSION = '4.2.0';
const ARTIFACTS = [`org.apache.kafka:kafka_2.13:${KAFKA_VERSION}`];
/** RocketMQ has the same heap and collector. */
const JVM_FLAGS = ['-Xmx2048m', '-XX:+UseParallelGC'];

/** `batch` is the number of messages that fill one of its producer's batches. */
export async function startKafka(copies: number, batch: number) {
  await using held = new AsyncDisposableStack();
  const classpath = await resolveClasspath(ARTIFACTS);
  const folder = await mkdtemp(join(tmpdir(), 'sluice-kafka-'));
  held.defer(() => rm(folder, { recursive: true, force: true }));
  const newAddress = async () => `127.0.0.1:${await freePort()}`;
  const controller = await newAddress();
  const addresses = await Promise.all(Array.from({ length: copies }, newAddress));
  const clusterId = randomBytes(16).toString('base64url');
  const pids = [];
  for (const [id, address] of addresses.entries()) {
    const settings = join(folder, `${id}.properties`);
    const properties = {
      'node.id': id,
      'process.roles': id === 0 ? 'broker,controller' : 'broker',
      listeners: `PLAINTEXT://${address}${id === 0 ? `,CONTROLLER://${controller}` : ''}`,
      'advertised.listeners': `PLAINTEXT://${address}`,
      'controller.listener.names': 'CONTROLLER',
      'controller.quorum.voters': `0@${controller}`,
      'log.dirs': join(folder, String(id)),
    };
    await writeFile(
      settings,
      Object.entries(properties).map(([name, value]) => `${name}=${value}\n`),
    );
    const format = ['kafka.tools.StorageTool', 'format', `--cluster-id=${clusterId}`, '--config', settings];
    await promisify(execFile)('java', [...SHORT_LIVED_JVM, '-cp', classpath, ...format]);
    const child = spawn('java', [...JVM_FLAGS, '-cp', classpath, 'kafka.Kafka', settings], {
      stdio: 'ignore',
    });
    const closed = once(child, 'close');
    const kill = () => child.kill('SIGKILL');
    process.once('exit', kill);
    held.defer(async () => {
      process.off('exit', kill);
      kill();
      await closed;
    });
    pids.push(child.pid!);
  }
  const client = held.use(
    await startJavaClient('KafkaFlood', ARTIFACTS, addresses[0]!, copies, QUEUES, batch),
  );
  const running = held.move();
  return {
    label: 'Kafka',
    pids,
    isJvm: true,
    /** The flush is a setting of the topic, so each has its own. */
    async sending(flush: BrokerPlan['flush'], batchesInFlight: number): Promise<Load> {
      const topic = `load-${flush}`;
      await client.ask('create', topic, flush);
      let acknowledged = QUEUES;
      return {
        pids: [client.pid],
        async run(durationMs, tally) {
          const times = await client.ask('send', Math.round(durationMs), topic, batchesInFlight);
          for (const us of times) tally.add(us / 1000, batch);
        },
        async check(count) {
          acknowledged += count;
          const [stored] = await client.ask('stored', topic);
          if (stored !== acknowledged) throw new Error(`Kafka has ${stored} of ${acknowledged} messages`);
        },
      };
    },
    [Symbol.asyncDispose]: () => running.disposeAsync(),
  };
}
