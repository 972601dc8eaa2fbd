// Loads from Java clients. One process serves every case and both sides, so it is warmed up once.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { RequestCode } from '../../../runtime/broker/remoting/codes.ts';
import { javaArtifacts } from '../../clients/clients.ts';
import { compileJava } from '../../support/maven.ts';
import { RemotingClient } from '../../support/remoting-client.ts';
import { ROCKETMQ_VERSION } from '../../support/rocketmq.ts';
import { until } from '../../support/until.ts';
import type { Headers } from '../load-frames.ts';
import { cleaningUp, newTopic, storedCheck } from './broker-loads.ts';
import type { Broker } from './brokers.ts';
import type { Load } from './compare.ts';

const HOME = join(import.meta.dirname, '../../../build/client-logs');

export type JavaClient = Awaited<ReturnType<typeof startJavaClient>>;

export interface JavaPlan {
  readonly threads: number;
  readonly headers: Headers;
  /** The messages in each send. */
  readonly batch?: number;
}

const compile = (main: string, artifacts: string[]) =>
  compileJava(
    [main, 'Rounds'].map((name) => join(import.meta.dirname, `${name}.java`)),
    artifacts,
  );

/** For a caller that will have no network. */
export const fetchJavaProducer = () => compile('Flood', javaArtifacts(ROCKETMQ_VERSION));
export const startJavaProducer = () => startJavaClient('Flood', javaArtifacts(ROCKETMQ_VERSION));

/** Starts a class of this folder that serves `Rounds`. */
export async function startJavaClient(main: string, artifacts: string[], ...args: (string | number)[]) {
  const flags = ['-XX:+UseParallelGC', `-Duser.home=${HOME}`, '-cp', await compile(main, artifacts)];
  const child = spawn('java', [...flags, main, ...args.map(String)]);
  const closed = once(child, 'close');
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  let errors = '';
  child.stderr.setEncoding('utf8').on('data', (text: string) => (errors = (errors + text).slice(-4000)));
  child.stdin.on('error', () => undefined);
  return {
    pid: child.pid!,
    /** Resolves to the numbers of the answer. */
    async ask(...words: (string | number)[]) {
      child.stdin.write(`${words.join(' ')}\n`);
      for (let line; !(line = await lines.next()).done;) {
        const [word, ...numbers] = line.value.split(' ');
        if (word === 'answer') return numbers.map(Number);
      }
      await closed;
      throw new Error(`${main} failed:\n${errors}`);
    },
    async [Symbol.asyncDispose]() {
      child.kill('SIGKILL');
      await closed;
    },
  };
}

export async function sendingFromJava(broker: Broker, producer: JavaClient, plan: JavaPlan): Promise<Load> {
  const { threads, headers, batch = 1 } = plan;
  const { nameServer, credentials } = broker;
  const topic = await newTopic(broker);
  using names = await RemotingClient.connect(nameServer, { credentials });
  await until(async () => (await names.request(RequestCode.route, { topic })).code === 0);
  const keys = credentials ? [credentials.accessKey, credentials.secretKey] : [];
  const round = [topic, threads, batch, headers === 'JSON' ? 'JSON' : 'ROCKETMQ', nameServer, ...keys];
  return {
    pids: [producer.pid],
    async run(durationMs, tally) {
      for (const us of await producer.ask(Math.round(durationMs), ...round)) tally.add(us / 1000, batch);
    },
    check: storedCheck(broker, topic),
    ...cleaningUp(broker, topic),
  };
}
