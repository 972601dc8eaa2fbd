import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { javaArtifacts } from '../../clients/clients.ts';
import { compileJava } from '../../support/maven.ts';
import { ROCKETMQ_VERSION } from '../../support/rocketmq.ts';
import { newTopic, storedCheck } from './broker-loads.ts';
import type { Broker } from './brokers.ts';
import type { Load } from './compare.ts';

const HOME = join(import.meta.dirname, '../../../build/client-logs');

export async function sendingFromJava(broker: Broker, threads: number, isBinary: boolean): Promise<Load> {
  const classpath = await compileJava(
    [join(import.meta.dirname, 'Flood.java')],
    javaArtifacts(ROCKETMQ_VERSION),
  );
  const topic = await newTopic(broker);
  const { accessKey, secretKey } = broker.credentials!;
  const flags = [
    '-XX:+UseParallelGC',
    `-Duser.home=${HOME}`,
    `-Drocketmq.namesrv.addr=${broker.nameServer}`,
    `-Drocketmq.serialize.type=${isBinary ? 'ROCKETMQ' : 'JSON'}`,
  ];
  const child = spawn(
    'java',
    [...flags, '-cp', classpath, 'Flood', topic, String(threads), accessKey, secretKey],
    {
      stdio: ['pipe', 'pipe', 'inherit'],
    },
  );
  const closed = once(child, 'close');
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  return {
    async run(durationMs, tally) {
      child.stdin.write(`${Math.round(durationMs)}\n`);
      for (let line; !(line = await lines.next()).done;) {
        const [word, ...times] = line.value.split(' ');
        if (word === 'times') return times.forEach((us) => tally.add(Number(us) / 1000));
      }
      throw new Error('the Java producer failed');
    },
    check: storedCheck(broker, topic),
    async [Symbol.asyncDispose]() {
      child.kill('SIGKILL');
      await closed;
    },
  };
}
