// node --expose-gc test/bench/history.ts measures what the history costs an operator, a member and the CLI.
import { readFile } from 'node:fs/promises';
import { Members } from '../../operator/cli/members.ts';
import { encodePoint } from '../../operator/control/history-codec.ts';
import { toPages } from '../../operator/control/history-copies.ts';
import { OpenStep } from '../../operator/control/history-step.ts';
import { mean, mebibytes } from '../../operator/tuning/figures.ts';
import { HISTORY_MS, HISTORY_STEP_MS, type HistoryEntry } from '../../runtime/control/history.ts';
import { HistoryStore } from '../../runtime/control/history-store.ts';
import { sluice, startDev } from '../support/dev.ts';
import { record, TUNING, withMethods } from '../support/history.ts';
import { brokerCluster } from '../support/resources.ts';

const CLUSTERS = 500;
const OPERATOR_BUDGET_BYTES = 32 * 2 ** 20;
const ROUNDS = 10;
const MEMBERS = ['shop-rpc-0', 'shop-rpc-1', 'shop-rpc-2'];
const METHODS = Array.from({ length: 32 }, (_, at) => `GET /orders/:id/part-${at}`);

function heapBytes(): number {
  gc!();
  return process.memoryUsage().heapUsed;
}

const hour = record(
  HISTORY_MS,
  (step, _, nowMs) => MEMBERS.forEach((name) => step.addReport(name, withMethods(METHODS), undefined, nowMs)),
  Date.now() - HISTORY_MS,
).map(encodePoint);
console.log(
  `a point of 3 members and 32 busy methods: ${Math.round(mean(hour.map((it) => it.data.length)))} bytes`,
);

function filled(maxBytes?: () => number): HistoryStore {
  const store = new HistoryStore(maxBytes);
  store.perform({ name: 'keepHistory', entries: JSON.parse(JSON.stringify(hour)), nowMs: Date.now() });
  return store;
}

let before = heapBytes();
const ofMembers = Array.from({ length: 20 }, () => filled());
console.log(`a member's hour: ${mebibytes((heapBytes() - before) / ofMembers.length)} of heap`);

before = heapBytes();
const clusters = Array.from({ length: CLUSTERS }, () => ({
  store: filled(() => OPERATOR_BUDGET_BYTES / CLUSTERS),
  step: new OpenStep(Date.now()),
}));
const keptMs = (clusters[0]!.store.perform({ name: 'listHistory' }) as unknown[]).length * HISTORY_STEP_MS;
console.log(
  `an operator's ${CLUSTERS} copies: ${mebibytes(heapBytes() - before)} of heap, ${keptMs / 1000} s each`,
);

const reports = Array.from({ length: 5 }, () => withMethods(METHODS));
const cpu = process.cpuUsage();
for (let round = 0; round < ROUNDS; round++) {
  const nowMs = Date.now();
  for (const { step, store } of clusters) {
    for (const name of MEMBERS) for (const report of reports) step.addReport(name, report, undefined, nowMs);
    store.perform({ name: 'keepHistory', entries: [encodePoint(step.close(nowMs, TUNING, 'Auto'))], nowMs });
  }
}
const { user, system } = process.cpuUsage(cpu);
const pointMs = (user + system) / 1000 / ROUNDS / CLUSTERS;
console.log(
  `making a point: ${pointMs.toFixed(2)} ms of CPU, or ${((pointMs * CLUSTERS) / HISTORY_STEP_MS).toFixed(2)} cores for ${CLUSTERS} clusters`,
);

await using dev = await startDev({ manifests: [brokerCluster('events')] });
const members = await Members.find('events', { dataDir: dev.dataDir });
const residentBytes = async (pid: number | undefined) =>
  1024 * Number(/VmRSS:\s+(\d+)/.exec(await readFile(`/proc/${pid}/status`, 'utf8'))![1]);
for (const member of members.reachable()) {
  before = await residentBytes(member.pid);
  using channel = await members.connect(member);
  for (const page of toPages(hour))
    await channel.command({ name: 'keepHistory', entries: page as HistoryEntry[], nowMs: Date.now() });
  console.log(
    `${member.name} is given the hour: ${mebibytes(before)} to ${mebibytes(await residentBytes(member.pid))} resident`,
  );
}
for (const args of [[], ['--at', '30m'], ['--since', '1h']]) {
  const timesMs: number[] = [];
  for (let round = 0; round < 5; round++) {
    const startMs = performance.now();
    const { code, stderr } = await sluice(['explain', 'events', '--data-dir', dev.dataDir, ...args]);
    if (code !== 0) throw new Error(stderr);
    timesMs.push(performance.now() - startMs);
  }
  console.log(
    `explain ${args.join(' ')}: ${Math.round(timesMs.sort((a, b) => a - b)[2]!)} ms, the median of 5`,
  );
}
