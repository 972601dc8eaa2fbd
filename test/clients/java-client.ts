// Puts load on a broker with Apache RocketMQ's own Java clients, through java/Load.java.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { SHORT_LIVED_JVM, compileJava } from '../support/maven.ts';
import type { Target } from '../support/send-load.ts';
import { javaArtifacts } from './clients.ts';

const HOME = join(import.meta.dirname, '../../build/client-logs');
const RUN_LIMIT_MS = 280_000;

export const JAVA_VERSIONS = ['4.9.8', '5.5.1'] as const;

export interface DriverOptions extends Target {
  role: 'producer' | 'push';
  /** Producers send bodies `<prefix><n>`. With no count, they go on until stopped. */
  prefix?: string;
  count?: number;
  threads?: number;
  /** Of a send, in place of the client's 3 s. */
  timeoutMs?: number;
  group?: string;
}

export async function buildJavaClient(version: (typeof JAVA_VERSIONS)[number]) {
  const classpath = await compileJava([join(import.meta.dirname, 'java/Load.java')], javaArtifacts(version));
  return (options: DriverOptions) => startDriver(classpath, options);
}

function startDriver(classpath: string, { credentials, nameServer, ...rest }: DriverOptions) {
  const properties = Object.entries({ ...rest, ...credentials }).map(
    ([name, value]) => `-Ddriver.${name}=${value}`,
  );
  const child = spawn(
    'java',
    [
      '-Xmx256m',
      ...SHORT_LIVED_JVM,
      `-Duser.home=${HOME}`,
      `-Drocketmq.namesrv.addr=${nameServer}`,
      ...properties,
      '-cp',
      classpath,
      'Load',
    ],
    { timeout: RUN_LIMIT_MS },
  );
  const lines = { started: [], acknowledged: [], received: [], failed: [] } as Record<
    'started' | 'acknowledged' | 'received' | 'failed',
    string[]
  >;
  let errors = '';
  child.stderr.on('data', (text) => (errors = (errors + text).slice(-4000)));
  createInterface({ input: child.stdout }).on('line', (line) => {
    const kind = line.slice(0, line.indexOf(' '));
    if (Object.hasOwn(lines, kind)) lines[kind as keyof typeof lines].push(line.slice(kind.length + 1));
  });
  const closed = once(child, 'close');
  /** Resolves once the driver has ended by itself, as a producer with a count does. */
  const finished = async () => {
    const [code, signal] = await closed;
    if (code !== 0) throw new Error(`the Java client ended with ${code ?? signal}\n${errors}`);
    return lines;
  };
  return {
    /** These lists grow while it runs. */
    ...lines,
    finished,
    /** Shuts the client down as an application would. */
    stop() {
      child.stdin.end();
      return finished();
    },
    async [Symbol.asyncDispose]() {
      child.kill('SIGKILL');
      await closed;
    },
  };
}
