// Runs Apache RocketMQ itself, from Maven Central, on free ports of 127.0.0.1.
import { spawn } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { compileJava } from './maven.ts';
import { RemotingClient } from './remoting-client.ts';

export const ROCKETMQ_VERSION = '5.5.1';

const HOST = '127.0.0.1';
const START_TIMEOUT_MS = 120_000;
const GET_BROKER_CLUSTER_INFO = 106;
const MAX_OUTPUT_LENGTH = 20_000;
const OPENED_PACKAGES = ['java.lang', 'java.nio', 'sun.nio.ch', 'jdk.internal.ref'];

/** `bindAddress` does not cover the replication port, so this plug-in changes that address and no more. */
const LOOPBACK_REPLICATION = `
public class LoopbackReplication extends org.apache.rocketmq.store.ha.DefaultHAService {
  @Override
  public void init(org.apache.rocketmq.store.DefaultMessageStore store) throws java.io.IOException {
    super.init(store);
    try {
      var address = AcceptSocketService.class.getDeclaredField("socketAddressListen");
      address.setAccessible(true);
      int port = store.getMessageStoreConfig().getHaListenPort();
      address.set(acceptSocketService, new java.net.InetSocketAddress("${HOST}", port));
    } catch (ReflectiveOperationException error) {
      throw new java.io.IOException(error);
    }
  }
}`;

type Properties = Record<string, string | number | boolean>;

export interface RocketMqOptions {
  /** The number of broker names. */
  masters?: number;
  /** Of each master, which then waits for all of them. `properties` can change that. */
  slaves?: number;
  /** Settings of every broker, as in broker.conf. `brokerRole` applies to the masters. */
  properties?: Properties;
  /** Turns on ACL 2.0, with this super user. */
  admin?: { accessKey: string; secretKey: string };
  /** PEM. With it, every port takes both TLS and plain connections. */
  tls?: { cert: string; key: string };
  brokerHeapMiB?: number;
  jvmFlags?: string[];
  /** A controller elects the masters. Its replication port is on every address, so use a network namespace. */
  hasController?: boolean;
  /** The first master runs inside the gRPC proxy, whose ports are on every address too. */
  hasProxy?: boolean;
}

export type RocketMq = Awaited<ReturnType<typeof startRocketMq>>;

const handedOut = new Set<number>();

function isFree(port: number) {
  return new Promise<boolean>((resolve) => {
    const server = createServer().once('error', () => resolve(false));
    server.listen(port, HOST, () => server.close(() => resolve(true)));
  });
}

/** A broker also takes its port - 2 and + 1. The range is below the ports of outgoing connections. */
export async function freePort() {
  for (let attempt = 0; attempt < 100; attempt++) {
    const port = randomInt(5000, 8000) * 4;
    if (handedOut.has(port)) continue;
    handedOut.add(port);
    if ((await Promise.all([port - 2, port, port + 1].map(isFree))).every(Boolean)) return port;
  }
  throw new Error('found no free port for RocketMQ');
}

async function buildServers(folder: string, hasProxy = false) {
  const artifacts = [...(hasProxy ? ['proxy'] : []), 'namesrv', 'broker'].map(
    (it) => `org.apache.rocketmq:rocketmq-${it}:${ROCKETMQ_VERSION}`,
  );
  const services = join(folder, 'plugins/META-INF/service');
  const source = join(folder, 'LoopbackReplication.java');
  await mkdir(services, { recursive: true });
  await writeFile(join(services, 'org.apache.rocketmq.store.ha.HAService'), 'LoopbackReplication\n');
  await writeFile(source, LOOPBACK_REPLICATION);
  return join(folder, 'plugins') + delimiter + (await compileJava([source], artifacts));
}

/** Fetches and compiles what `startRocketMq` needs, for a caller that will have no network. */
export async function fetchRocketMq(hasProxy = false) {
  const folder = await mkdtemp(join(tmpdir(), 'sluice-rocketmq-'));
  await buildServers(folder, hasProxy).finally(() => rm(folder, { recursive: true }));
}

async function tlsFlags(folder: string, tls: RocketMqOptions['tls']) {
  if (!tls) return ['-Dtls.server.mode=disabled'];
  await writeFile(join(folder, 'tls.crt'), tls.cert);
  await writeFile(join(folder, 'tls.key'), tls.key);
  return [
    '-Dtls.server.mode=permissive',
    '-Dtls.test.mode.enable=false',
    `-Dtls.server.certPath=${join(folder, 'tls.crt')}`,
    `-Dtls.server.keyPath=${join(folder, 'tls.key')}`,
  ];
}

function accessProperties(admin: RocketMqOptions['admin']): Properties {
  if (!admin) return {};
  const auth = 'org.apache.rocketmq.auth';
  return {
    authenticationEnabled: true,
    authenticationMetadataProvider: `${auth}.authentication.provider.LocalAuthenticationMetadataProvider`,
    authorizationEnabled: true,
    authorizationMetadataProvider: `${auth}.authorization.provider.LocalAuthorizationMetadataProvider`,
    initAuthenticationUser: JSON.stringify({ username: admin.accessKey, password: admin.secretKey }),
    innerClientAuthenticationCredentials: JSON.stringify(admin),
  };
}

async function proxyMain(folder: string, config: Properties) {
  const path = join(folder, 'proxy.json');
  await writeFile(path, JSON.stringify({ ...config, remotingListenPort: await freePort() }));
  return ['proxy.ProxyStartup', '-pm', 'local', '-pc', path];
}

/** Each server has a home of its own, where its logs and its store go. */
async function launch(home: string, javaArguments: string[], properties: Properties) {
  const settings = join(home, 'server.properties');
  const lines = Object.entries(properties).map(([name, value]) => `${name}=${value}\n`);
  await mkdir(home, { recursive: true });
  await writeFile(settings, lines.join(''));
  const flags = [`-Duser.home=${home}`, `-Drocketmq.home.dir=${home}`, `-Djava.io.tmpdir=${home}`];
  const settingsOption = javaArguments.includes('-pm') ? '-bc' : '-c';
  const child = spawn('java', [...flags, ...javaArguments, settingsOption, settings], { cwd: home });
  const exited = once(child, 'close');
  const kill = () => child.kill('SIGKILL');
  process.once('exit', kill);

  let output = '';
  const booted = Promise.withResolvers<boolean>();
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding('utf8').on('data', (text: string) => {
      output = (output + text).slice(-MAX_OUTPUT_LENGTH);
      if (/boot success|startup successfully/.test(output)) booted.resolve(true);
    });
  }
  return {
    pid: child.pid!,
    async ready() {
      const timeout = once(AbortSignal.timeout(START_TIMEOUT_MS), 'abort');
      if ((await Promise.race([booted.promise, exited, timeout])) === true) return;
      throw new Error(`RocketMQ did not start:\n${output}`);
    },
    async stop() {
      process.off('exit', kill);
      kill();
      await exited;
    },
  };
}

export async function untilRegistered(nameServer: string, addresses: string[]) {
  using client = await RemotingClient.connect(nameServer, {});
  const signal = AbortSignal.timeout(START_TIMEOUT_MS);
  for (;;) {
    const cluster = String((await client.request(GET_BROKER_CLUSTER_INFO, {})).body);
    if (addresses.every((it) => cluster.includes(`"${it}"`))) return;
    await sleep(100, undefined, { signal });
  }
}

/** Resolves once the name server lists every broker. A slave needs some seconds more to join its master. */
export async function startRocketMq(options: RocketMqOptions = {}) {
  const { masters = 1, slaves = 0, brokerHeapMiB = 1024 } = options;
  const folder = await mkdtemp(join(tmpdir(), 'sluice-rocketmq-'));
  const clusterName = 'rocketmq';
  const brokerNames = Array.from({ length: masters }, (_, index) => `broker-${index}`);
  const nameServerPort = await freePort();
  const nameServer = `${HOST}:${nameServerPort}`;
  const brokers: {
    brokerName: string;
    brokerId: number;
    address: string;
    pid: number;
    restart: () => Promise<void>;
  }[] = [];
  const controller = `${HOST}:${await freePort()}`;
  const grpcPort = await freePort();
  const control = options.hasController && {
    nameServer: {
      enableControllerInNamesrv: true,
      controllerDLegerGroup: 'control',
      controllerDLegerPeers: `n0-${controller}`,
      controllerDLegerSelfId: 'n0',
    },
    broker: {
      enableControllerMode: true,
      controllerAddr: controller,
      brokerRole: 'SLAVE',
      brokerId: -1,
      allAckInSyncStateSet: true,
      minInSyncReplicas: 2,
      inSyncReplicas: 2,
    },
  };
  const servers: Awaited<ReturnType<typeof launch>>[] = [];
  const stop = async () => {
    await Promise.all(servers.map((it) => it.stop()));
    await rm(folder, { recursive: true, force: true, maxRetries: 5 });
  };

  try {
    const flags = [
      ...OPENED_PACKAGES.map((it) => `--add-opens=java.base/${it}=ALL-UNNAMED`),
      ...(await tlsFlags(folder, options.tls)),
      ...(options.jvmFlags ?? []),
      '-cp',
      await buildServers(folder, options.hasProxy),
    ];
    const start = async (name: string, heapMiB: number, main: string[], properties: Properties) => {
      const javaArguments = [`-Xmx${heapMiB}m`, ...flags, `org.apache.rocketmq.${main[0]}`, ...main.slice(1)];
      const server = await launch(join(folder, name), javaArguments, { bindAddress: HOST, ...properties });
      servers.push(server);
      return server;
    };
    const startBroker = async (brokerName: string, brokerId: number) => {
      const listenPort = await freePort();
      const main =
        options.hasProxy && brokers.length === 0
          ? await proxyMain(folder, {
              rocketMQClusterName: clusterName,
              namesrvAddr: nameServer,
              grpcServerPort: grpcPort,
            })
          : ['broker.BrokerStartup'];
      const launchBroker = () =>
        start(`${brokerName}-${brokerId}`, brokerHeapMiB, main, {
          brokerClusterName: clusterName,
          brokerName,
          brokerId,
          namesrvAddr: nameServer,
          brokerIP1: HOST,
          brokerIP2: HOST,
          listenPort,
          haListenPort: listenPort + 1,
          brokerRole: slaves > 0 ? 'SYNC_MASTER' : 'ASYNC_MASTER',
          // With the default of 1, a SYNC_MASTER does not wait for its slaves.
          totalReplicas: slaves + 1,
          inSyncReplicas: slaves + 1,
          haSendHeartbeatInterval: 500,
          ...accessProperties(options.admin),
          ...options.properties,
          ...(brokerId > 0 && { brokerRole: 'SLAVE' }),
          ...(control && control.broker),
        });
      const broker = {
        brokerName,
        brokerId,
        address: `${HOST}:${listenPort}`,
        pid: (await launchBroker()).pid,
        /** Starts it again once it has been killed. */
        async restart() {
          const server = await launchBroker();
          broker.pid = server.pid;
          await server.ready();
        },
      };
      brokers.push(broker);
    };

    // A broker that finds no name server does not register until 10 s later.
    await (
      await start('namesrv', 256, ['namesrv.NamesrvStartup'], {
        listenPort: nameServerPort,
        ...(control && control.nameServer),
      })
    ).ready();
    for (const brokerName of brokerNames) {
      for (let brokerId = 0; brokerId <= slaves; brokerId++) await startBroker(brokerName, brokerId);
    }
    await Promise.all(servers.map((it) => it.ready()));
    await untilRegistered(
      nameServer,
      brokers.map((it) => it.address),
    );
  } catch (error) {
    await stop();
    throw error;
  }
  return {
    nameServer,
    controller,
    grpcPort,
    clusterName,
    brokerNames,
    brokers,
    folder,
    stop,
    [Symbol.asyncDispose]: stop,
  };
}
