// node failover-rounds.ts sluice|rocketmq ROUNDS. It prints a list of outcomes as JSON.
import { setTimeout } from 'node:timers/promises';
import { RequestCode } from '../../runtime/broker/remoting/codes.ts';
import { CLIENTS } from '../clients/clients.ts';
import { type Keys, startDriver } from '../clients/driver.ts';
import { sluice, startDev } from '../support/dev.ts';
import { RemotingClient } from '../support/remoting-client.ts';
import { brokerCluster, topic } from '../support/resources.ts';
import { startRocketMq, untilRegistered } from '../support/rocketmq.ts';
import { until } from '../support/until.ts';

const TOPIC = 'orders';
const PROBE_INTERVAL_MS = 20;
const SEND_PAUSE_MS = 5;
const GET_SYNC_STATE = 1006;

export interface Outcome {
  readonly fault: string;
  readonly sender: string;
  /** Null for a round in which it was not acknowledged again within `limitMs`. */
  readonly gapsMs: (number | null)[];
  readonly limitMs: number;
  failures: number;
}

interface Side extends AsyncDisposable {
  readonly nameServer: string;
  readonly keys: Keys;
  readonly brokerName: string;
  readonly limitMs: number;
  /** Waits until all three members are in sync. `revive` brings the master back once it has been killed. */
  whole(): Promise<{ pid: number; revive(): Promise<unknown> }>;
  switchover?(): Promise<unknown>;
}

async function startSluice(): Promise<Side> {
  const dev = await startDev({
    manifests: [brokerCluster('events'), topic(TOPIC, { clusterRef: { name: 'events' } })],
  });
  const isSteady = async () => {
    const { conditions, members } = await dev.status('events');
    // A member that ends sooner than this after its start is restarted after a growing pause.
    const isOld = members!.every(({ startedAt }) => Date.now() - Date.parse(startedAt!) > 2000);
    return isOld && conditions!.some(({ type, status }) => type === 'Ready' && status === 'True');
  };
  return {
    nameServer: (await dev.endpoints('events')).nameServer,
    keys: await dev.credentials('events'),
    brokerName: 'events-broker-0',
    limitMs: 5000,
    async whole() {
      await until(isSteady);
      const { pid } = (await dev.ps()).find(({ role }) => role === 'master')!;
      return {
        pid: pid!,
        revive: () => until(async () => (await dev.ps()).every((it) => it.pid && it.pid !== pid)),
      };
    },
    switchover: () => sluice(['switchover', 'events', '--data-dir', dev.dataDir]),
    [Symbol.asyncDispose]: dev[Symbol.asyncDispose],
  };
}

async function startApache(): Promise<Side> {
  const properties = { flushDiskType: 'SYNC_FLUSH', mappedFileSizeCommitLog: 64 * 2 ** 20 };
  const cluster = await startRocketMq({ slaves: 2, hasController: true, properties, brokerHeapMiB: 512 });
  const [brokerName] = cluster.brokerNames as [string];
  const findMaster = async () => {
    using controller = await RemotingClient.connect(cluster.controller);
    const { body } = await controller.request(GET_SYNC_STATE, {}, JSON.stringify([brokerName]));
    const { inSyncReplicas, masterAddress } = JSON.parse(String(body)).replicasInfoTable[brokerName];
    return inSyncReplicas.length === 3 && cluster.brokers.find(({ address }) => address === masterAddress);
  };
  const whole = async () => {
    const master = await until(findMaster, 120_000);
    return {
      ...master,
      revive: () => master.restart().then(() => untilRegistered(cluster.nameServer, [master.address])),
    };
  };
  using admin = await RemotingClient.connect((await whole()).address);
  await admin.request(RequestCode.updateTopic, {
    topic: TOPIC,
    defaultTopic: 'TBW102',
    readQueueNums: 8,
    writeQueueNums: 8,
    perm: 6,
    topicFilterType: 'SINGLE_TAG',
    order: false,
  });
  const keys = { accessKey: 'unchecked', secretKey: 'unchecked' };
  return {
    nameServer: cluster.nameServer,
    keys,
    brokerName,
    limitMs: 60_000,
    whole,
    [Symbol.asyncDispose]: cluster.stop,
  };
}

class Sender {
  readonly acknowledgedAt: number[] = [];
  /** When the last send that was acknowledged began. */
  lastBeganAt = 0;
  failures = 0;

  async attempt(send: () => Promise<unknown>) {
    const beganAt = performance.now();
    try {
      await send();
      this.acknowledgedAt.push(performance.now());
      this.lastBeganAt = Math.max(this.lastBeganAt, beganAt);
    } catch {
      this.failures++;
    }
  }
}

/** It looks the route up and connects anew for every send, so its gap is the time with no master that takes writes. */
async function probe({ nameServer, keys }: Side) {
  using lookup = await RemotingClient.connect(nameServer, { timeoutMs: 3000 });
  using client = await RemotingClient.connect((await lookup.route(TOPIC)).address, {
    credentials: keys,
    timeoutMs: 3000,
  });
  if ((await client.send(TOPIC, 0, 'probe')).code !== 0) throw new Error('refused');
}

const rounds = Number(process.argv[3]);
await using running = new AsyncDisposableStack();
const side = running.use(await (process.argv[2] === 'sluice' ? startSluice() : startApache()));
const senders = new Map([['probe', new Sender()]]);
const probing = setInterval(() => void senders.get('probe')!.attempt(() => probe(side)), PROBE_INTERVAL_MS);
running.defer(() => clearInterval(probing));
for (const client of ['Java 5.5.1', 'Go'] as const) {
  const driver = running.use(
    await startDriver(`failover ${client}`, CLIENTS[client].command, {
      nameServer: side.nameServer,
      keys: side.keys,
    }),
  );
  const ways = {
    synchronous: {},
    asynchronous: { mode: 'async' },
    ordered: { queue: { brokerName: side.brokerName, queueId: 0 } },
  } as const;
  for (const [way, how] of Object.entries(ways)) {
    const producer = await driver.producer({ group: way, impatient: true });
    const sender = new Sender();
    senders.set(`${client} ${way}`, sender);
    void (async () => {
      for (; !running.disposed; await setTimeout(SEND_PAUSE_MS))
        await sender.attempt(() => producer.send(TOPIC, { body: way }, how));
    })();
  }
}

const allSentAfter = (timeMs: number, limitMs: number) =>
  until(() => [...senders.values()].every((it) => it.lastBeganAt > timeMs), limitMs);

async function playRound(fault: string, outcomes: Outcome[]) {
  const master = await side.whole();
  await allSentAfter(performance.now(), 120_000);
  const before = [...senders.values()].map(({ acknowledgedAt, failures }) => ({
    from: acknowledgedAt.length - 1,
    failures,
  }));
  if (fault === 'switchover') await side.switchover!();
  else process.kill(master.pid, fault === 'kill' ? 'SIGKILL' : 'SIGSTOP');
  const struckAt = performance.now() + PROBE_INTERVAL_MS;
  await allSentAfter(struckAt, side.limitMs).catch(() => undefined);
  for (const [at, { acknowledgedAt, lastBeganAt, failures }] of [...senders.values()].entries()) {
    const times = acknowledgedAt.slice(before[at]!.from);
    const gapMs = Math.max(...times.map((time, index) => time - (times[index - 1] ?? time)));
    outcomes[at]!.gapsMs.push(lastBeganAt > struckAt ? gapMs : null);
    outcomes[at]!.failures += failures - before[at]!.failures;
  }
  if (fault === 'freeze') process.kill(master.pid, 'SIGKILL');
  if (fault !== 'switchover') await master.revive();
}

const all: Outcome[] = [];
for (const fault of [...(side.switchover ? ['switchover'] : []), 'kill', 'freeze']) {
  const outcomes = [...senders.keys()].map((sender) => ({
    fault,
    sender,
    gapsMs: [],
    failures: 0,
    limitMs: side.limitMs,
  }));
  for (let round = 0; round < rounds; round++) await playRound(fault, outcomes);
  all.push(...outcomes);
}
console.log(JSON.stringify(all));
