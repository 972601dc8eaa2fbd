// `make test-faults`: rounds of kill -9, SIGSTOP, full disks and a record that cannot be written, against
// `sluice dev`, each volume on a tmpfs of its own.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { Members } from '../../operator/cli/members.ts';
import { startDev } from '../support/dev.ts';
import { RemotingClient } from '../support/remoting-client.ts';
import { brokerCluster, topic } from '../support/resources.ts';
import { mountTmpfs } from '../support/tmpfs.ts';
import { until } from '../support/until.ts';
import { findViolations, nameOf } from './history.ts';
import { startPopping } from './popping.ts';
import { QUEUES, TOPIC, startWorkload } from './workload.ts';

const ROUNDS = Number(process.argv[2] ?? 12);
const VOLUME_BYTES = 256 * 2 ** 20;
const ZEROS = Buffer.alloc(VOLUME_BYTES);
const HEAL_LIMIT_MS = 60_000;

interface Member {
  readonly name: string;
  readonly pid: number;
}

await using cleanUp = new AsyncDisposableStack();
const dataDir = cleanUp.adopt(await mkdtemp(join(tmpdir(), 'sluice-faults-')), (path) =>
  rm(path, { recursive: true }),
);
const volumeOf = (name: string) => join(dataDir, 'default/volumes', name);
const recordsFolder = join(dataDir, 'default/shards');
for (const path of [recordsFolder, ...[0, 1, 2].map((at) => volumeOf(`events-broker-0-${at}`))])
  cleanUp.use(mountTmpfs(path, VOLUME_BYTES));
const manifests = [brokerCluster('events'), topic(TOPIC, { clusterRef: { name: 'events' }, queues: QUEUES })];
const dev = cleanUp.use(await startDev({ dataDir, manifests }));
const shard = async () => (await dev.status('events')).shards![0]!;
const { address } = await shard();
const credentials = await dev.credentials('events');
{
  // A full volume frees what every group has consumed. This group reads nothing, so all must be there at the end.
  using auditor = await RemotingClient.connect(address, { credentials });
  for (let queueId = 0; queueId < QUEUES; queueId++)
    assert.equal((await auditor.commit('auditors', TOPIC, queueId, 0)).code, 0);
}
const { history, stop } = startWorkload(address, credentials);
const popping = startPopping({ address: (await dev.endpoints('events')).grpc, ...credentials }, history);
cleanUp.defer(async () => {
  await Promise.all([stop(), popping.stop()]);
});

/** Each returns once the fault is over. Their lengths lie on both sides of the time that it takes to be noticed. */
const FAULTS: Record<string, (member: Member) => Promise<unknown>> = {
  async kill({ name, pid }) {
    process.kill(pid, 'SIGKILL');
    await until(
      async () => (await dev.ps()).some((it) => it.name === name && it.pid && it.pid !== pid),
      HEAL_LIMIT_MS,
    );
  },
  async freeze({ pid }) {
    process.kill(pid, 'SIGSTOP');
    await setTimeout(randomInt(200, 3000));
    process.kill(pid, 'SIGCONT');
  },
  async fill({ name }) {
    const filler = join(volumeOf(name), 'filler');
    const takeAll = () => writeFile(filler, ZEROS, { flag: 'a' }).catch(() => undefined);
    // Again and again, since the member gives up its reserve.
    for (const limit = AbortSignal.timeout(randomInt(500, 5000)); !limit.aborted; await setTimeout(100))
      await takeAll();
    await rm(filler);
  },
};

const mountRecords = (mode: 'ro' | 'rw') =>
  spawnSync('mount', ['-o', `remount,${mode}`, recordsFolder]).status === 0;

/** Status lags, so the members are asked. A member that is out of the set, or on its way out, does not count. */
async function isSetWhole() {
  const members = await Members.find('events', { dataDir });
  const positions = await members.positions('events-broker-0');
  const master = positions.find(({ role }) => role === 'Master');
  const isChanging = master?.asksForRenewal || master?.proposal || master?.quorumProposal;
  const inSync = positions.filter(({ isInSync, version }) => isInSync && version === master?.version);
  return inSync.length === 3 && master?.quorum === 2 && !isChanging;
}

/** The operator can record nothing, as when the API server is away. Sends must go on while the member is struck. */
async function strikeUnattended(fault: (member: Member) => Promise<unknown>, replica: Member) {
  await until(async () => {
    if ((await isSetWhole()) && mountRecords('ro') && (await isSetWhole())) return true;
    assert(mountRecords('rw'));
    return false;
  }, HEAL_LIMIT_MS);
  const { size } = history.acknowledged;
  process.kill(replica.pid, 'SIGSTOP');
  await until(() => history.acknowledged.size > size + 100, HEAL_LIMIT_MS).finally(() =>
    process.kill(replica.pid, 'SIGCONT'),
  );
  await fault(replica);
  assert(mountRecords('rw'));
}

async function heal() {
  const isWhole = async () =>
    (await dev.status('events')).conditions!.some((it) => it.type === 'Ready' && it.status === 'True');
  const { size } = history.acknowledged;
  await until(async () => history.acknowledged.size > size + 100 && (await isWhole()), HEAL_LIMIT_MS).catch(
    async (error) => {
      throw new Error(
        `no recovery: ${JSON.stringify(await dev.status('events'))}\n${dev.output().slice(-5000)}`,
        { cause: error },
      );
    },
  );
}

for (let round = 0; round < ROUNDS; round++) {
  await heal();
  const [master, ...replicas] = (await dev.ps()).sort((a, b) => a.role.localeCompare(b.role)) as Member[];
  const [name, fault] = Object.entries(FAULTS)[round % 3]!;
  const one = [replicas[randomInt(2)]!];
  const turn = Math.floor(round / 3) % 4;
  const victims = [[master!], one, [master!, ...replicas.slice(randomInt(2))], one][turn]!;
  const isUnattended = turn === 3;
  await Promise.all(
    victims.map((victim) => (isUnattended ? strikeUnattended(fault, victim) : fault(victim))),
  );
  console.log(
    `round ${round + 1}: ${name} ${victims.map((it) => (it === master ? 'master' : 'replica')).join(', ')}${isUnattended ? ', with no record written' : ''}`,
  );
}
await heal();
await stop();

using client = await RemotingClient.connect(address, { credentials });
const { metrics } = (await dev.status('events')).members!.find(({ role }) => role === 'master')!;
const stoppedAtMs = Date.now();
// The metrics are up to a second old.
await until(
  async () =>
    Date.now() > stoppedAtMs + 1500 &&
    /^sluice_timers_pending 0$/m.test(await (await fetch(metrics!)).text()),
);
const queues = await Promise.all(
  Array.from({ length: QUEUES }, (_, queueId) => client.readMessages(TOPIC, queueId)),
);
const stored = queues.map((queue) =>
  queue.map(({ body, storedAtMs }) => ({ body: String(body), storedAtMs })),
);
// What is missing by then is reported as a violation.
await until(() => new Set(history.pops.map(nameOf)).size >= stored.flat().length, HEAL_LIMIT_MS).catch(
  () => undefined,
);
const violations = findViolations(history, stored);
const duplicates = stored.flat().length - new Set(stored.flat().map(({ body }) => body)).size;
console.log(
  `${ROUNDS} rounds, ${(await shard()).epoch - 1} elections; ${history.acknowledged.size} sends, ${history.promised.size} timers and commits, ` +
    `${history.consumed.length} deliveries, ${history.pops.length} pops and ${history.offsets.length} offsets checked; ${duplicates} stored twice; ${violations.length} violations`,
);
for (const line of violations.slice(0, 20)) console.log(line);
process.exitCode =
  violations.length > 0 || history.consumed.length === 0 || history.promised.size === 0 ? 1 : 0;
