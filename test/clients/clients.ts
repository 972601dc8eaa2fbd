// The stock clients, and how to build and start the driver of each.
import { execFile } from 'node:child_process';
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { SHORT_LIVED_JVM, compileJava } from '../support/maven.ts';
import type { Command } from './driver.ts';

const GO_DRIVER = join(import.meta.dirname, '../../build/go/driver');
const SHARED_SOURCES = ['java/Lines', 'java/Request', 'java/Reports', 'java/Settings'];
const CLIENT_SOURCES = ['java/ClientDriver', 'java/Producers', 'java/Consumers', 'java/Queries'];
const SPRING_SOURCES = ['spring/SpringDriver', 'spring/Listeners', 'spring/Templates'];

/** The client's own settings, for timers that are 20 s by default. */
const SHORT_TIMERS = ['waitInterval', 'lockInterval'].map((it) => `-Drocketmq.client.rebalance.${it}=3000`);

/** `rocketmq-tools` brings the client, its request signer and mqadmin. */
export const javaArtifacts = (version: string, artifact = 'rocketmq-tools') => [
  `org.apache.rocketmq:${artifact}:${version}`,
  'com.google.code.gson:gson:2.11.0',
];

/** The first source has the main class. */
function java(sources: string[], artifacts: string[], flags: string[] = []): Command {
  const files = [...sources, ...SHARED_SOURCES].map((it) => join(import.meta.dirname, `${it}.java`));
  return async (home) => {
    // mqadmin 4.9 does not start without this file.
    await mkdir(join(home, 'conf'));
    await writeFile(join(home, 'conf/logback_tools.xml'), '<configuration/>');
    return [
      'java',
      '-Xmx512m',
      ...SHORT_LIVED_JVM,
      ...SHORT_TIMERS,
      `-Duser.home=${home}`,
      `-Drocketmq.home.dir=${home}`,
      ...flags,
      '-cp',
      await compileJava(files, artifacts),
      sources[0]!.split('/')[1]!,
    ];
  };
}

let goBuild: Promise<unknown> | undefined;

const go: Command = async () => {
  goBuild ??= promisify(execFile)('go', ['build', '-o', GO_DRIVER, '.'], {
    cwd: join(import.meta.dirname, 'go'),
  });
  await goBuild;
  return [GO_DRIVER];
};

export interface Client {
  command: Command;
  /** The header encoding is a setting of the whole process. */
  withBinaryHeaders?: Command;
  /** The same goes for TLS, in some clients. */
  tlsIsProcessWide?: boolean;
}

function javaClient(sources: string[], artifacts: string[]): Client {
  return {
    command: java(sources, artifacts),
    withBinaryHeaders: java(sources, artifacts, ['-Drocketmq.serialize.type=ROCKETMQ']),
  };
}

export const CLIENTS = {
  'Java 4.9.8': javaClient(CLIENT_SOURCES, javaArtifacts('4.9.8')),
  'Java 5.5.1': javaClient(CLIENT_SOURCES, javaArtifacts('5.5.1')),
  'Spring Boot 2.3.4': javaClient(SPRING_SOURCES, javaArtifacts('2.3.4', 'rocketmq-spring-boot-starter')),
  Go: { command: go, tlsIsProcessWide: true },
  'mqadmin 4.9.8': { command: java(['java/AdminDriver'], javaArtifacts('4.9.8')) },
  'mqadmin 5.5.1': { command: java(['java/AdminDriver'], javaArtifacts('5.5.1')) },
} satisfies Record<string, Client>;

export type ClientName = keyof typeof CLIENTS;

export const JAVA: ClientName[] = ['Java 4.9.8', 'Java 5.5.1'];
export const JVM: ClientName[] = [...JAVA, 'Spring Boot 2.3.4'];
export const LIBRARIES: ClientName[] = [...JVM, 'Go'];
export const MQADMIN: ClientName[] = ['mqadmin 4.9.8', 'mqadmin 5.5.1'];
