// The broker that the scenarios run against: Sluice, or with BROKER=rocketmq, Apache RocketMQ.
import { randomUUID } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { startDev } from '../support/dev.ts';
import { SHORT_LIVED_JVM } from '../support/maven.ts';
import { serverCertificate } from '../support/pod.ts';
import { startRocketMq } from '../support/rocketmq.ts';
import { CLIENTS } from './clients.ts';
import { type Keys, startDriver } from './driver.ts';

const SHARDS = 2;

export interface Target {
  kind: 'sluice' | 'rocketmq';
  nameServer: string;
  clusterName: string;
  brokerNames: string[];
  /** May publish and subscribe to any topic. */
  keys: Keys;
  adminKeys: Keys;
  stop: () => Promise<unknown>;
}

export function startTarget(): Promise<Target> {
  const broker = process.env.BROKER || 'sluice';
  if (broker === 'sluice') return startSluice();
  if (broker === 'rocketmq') return startApache();
  throw new Error(`BROKER is ${broker}; it must be sluice or rocketmq`);
}

async function readKeys(folder: string): Promise<Keys> {
  const read = (file: string) => readFile(join(folder, file), 'utf8');
  return { accessKey: await read('accessKey'), secretKey: await read('secretKey') };
}

async function startSluice(): Promise<Target> {
  const name = 'scenarios';
  const { cert, key } = await serverCertificate();
  const dev = await startDev({
    manifests: [
      {
        apiVersion: 'v1',
        kind: 'Secret',
        metadata: { name: 'server-tls' },
        stringData: { 'tls.crt': cert, 'tls.key': key },
      },
      {
        apiVersion: 'sluice.dev/v1alpha1',
        kind: 'BrokerCluster',
        metadata: { name },
        spec: { shards: SHARDS, replicasPerShard: 1, tls: { secretName: 'server-tls', mode: 'Permissive' } },
      },
    ],
  });
  const status = await dev.status(name);
  return {
    kind: 'sluice',
    nameServer: (await dev.endpoints(name)).nameServer,
    clusterName: name,
    brokerNames: status.shards!.map((it) => it.name).toSorted(),
    keys: await readKeys(status.credentials!),
    adminKeys: await readKeys(status.adminCredentials!),
    stop: dev.stop,
  };
}

async function startApache(): Promise<Target> {
  const keys = { accessKey: 'application', secretKey: randomUUID() };
  const adminKeys = { accessKey: 'administrator', secretKey: randomUUID() };
  const { nameServer, clusterName, brokerNames, stop } = await startRocketMq({
    masters: SHARDS,
    admin: adminKeys,
    tls: await serverCertificate(),
    jvmFlags: SHORT_LIVED_JVM,
    properties: {
      traceTopicEnable: true,
      enablePropertyFilter: true,
      transactionCheckInterval: 2000,
      // Outcomes must be written down sooner than that, or a transaction is checked and committed again.
      transactionOpBatchInterval: 100,
      mappedFileSizeCommitLog: 64 * 2 ** 20,
      // On a busy machine the default of 200 ms refuses sends.
      waitTimeMillsInSendQueue: 10_000,
      osPageCacheBusyTimeOutMills: 10_000,
    },
  });
  try {
    await using admin = await startDriver('users', CLIENTS['mqadmin 5.5.1'].command, {
      nameServer,
      keys: adminKeys,
    });
    for (const command of [
      `createUser -u ${keys.accessKey} -p ${keys.secretKey} -t Normal`,
      `createAcl -s User:${keys.accessKey} -r Topic:*,Group:* -a Pub,Sub,Get -d Allow`,
    ]) {
      const args = [...command.split(' '), '-c', clusterName, '-n', nameServer];
      const output = await admin.call<string>('mqadmin', { args });
      if (output.match(/success/g)?.length !== SHARDS) throw new Error(`${args[0]} failed:\n${output}`);
    }
  } catch (error) {
    await stop();
    throw error;
  }
  return { kind: 'rocketmq', nameServer, clusterName, brokerNames, keys, adminKeys, stop };
}
