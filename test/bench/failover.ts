import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { CLIENTS } from '../clients/clients.ts';
import { fetchRocketMq } from '../support/rocketmq.ts';
import type { Schedule } from './schedule.ts';
import { runOnLoopback } from './own-network.ts';
import { measureReplicaFaults } from './failover-replicas.ts';
import type { Outcome } from './failover-rounds.ts';

/** A round of RocketMQ's takes about a minute. */
const ROUNDS = { sluice: 20, rocketmq: 3 };
const TARGETS_MS: Record<string, number> = { switchover: 250, kill: 1000, freeze: 2500 };
const REPLICA_ROUNDS = 5;
const REPLICA_TARGET_MS = 50;

export const title = 'Failover: the longest gap between acknowledged sends, as median and worst';

/** Each side runs in a network namespace of its own, since RocketMQ's replication port is on every address. */
function measure(side: string, rounds: number): Promise<Outcome[]> {
  return runOnLoopback(join(import.meta.dirname, 'failover-rounds.ts'), side, String(rounds));
}

function describe(side: string, { fault, sender, gapsMs, failures, limitMs }: Outcome) {
  const sorted = gapsMs.map((gap) => gap ?? Infinity).sort((a, b) => a - b);
  const spell = (ms: number) =>
    ms === Infinity ? `over ${limitMs / 1000} s` : `${(ms / 1000).toFixed(ms < 100 ? 3 : 2)} s`;
  const figures = `${spell(sorted[sorted.length >> 1]!)}, ${spell(sorted.at(-1)!)}`;
  return `${side} ${fault}, ${sender}: ${figures} of ${sorted.length}; ${failures} failed sends`;
}

export async function run({ only }: Schedule) {
  const home = await mkdtemp(join(tmpdir(), 'sluice-client-'));
  await Promise.all([CLIENTS['Java 5.5.1'].command(home), CLIENTS.Go.command(home), fetchRocketMq()]);
  await rm(home, { recursive: true });
  const lines = [];
  let met = true;
  for (const [side, rounds] of Object.entries(ROUNDS).filter(([name]) => only?.includes(name) ?? true)) {
    for (const outcome of await measure(side, rounds)) {
      lines.push(describe(side, outcome));
      if (side === 'sluice' && outcome.sender === 'probe')
        met &&= outcome.gapsMs.every((gap) => gap !== null && gap < TARGETS_MS[outcome.fault]!);
    }
  }
  if (only?.includes('sluice') ?? true) {
    for (const outcome of await measureReplicaFaults(REPLICA_ROUNDS)) {
      lines.push(describe('sluice', outcome));
      met &&=
        outcome.failures === 0 && outcome.gapsMs.every((gap) => gap !== null && gap < REPLICA_TARGET_MS);
    }
  }
  return { lines, met };
}
