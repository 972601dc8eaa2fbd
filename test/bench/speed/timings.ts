// Things that happen once, and are timed whole.
import { EXAMPLES, sluice } from '../../support/dev.ts';
import { until } from '../../support/until.ts';
import { fill } from './broker-loads.ts';
import { startSluice } from './brokers.ts';

const START_UPS = 5;

async function seconds(work: () => Promise<unknown>) {
  const startMs = performance.now();
  await work();
  return (performance.now() - startMs) / 1000;
}

export async function timeRecovery() {
  const lines = [];
  for (const count of [50_000, 500_000]) {
    await using broker = await startSluice({ copies: 3, flush: 'Sync', isSigned: true });
    const { shard } = broker;
    const { name } = shard.followers[0]!;
    await shard.pods.get(name)!.stop();
    await until(() => shard.record!.inSync.length === 2);
    await fill(broker, { count });
    const catchUp = await seconds(async () => {
      await shard.startMember(name);
      await until(() => shard.record!.inSync.length === 3, 120_000);
    });
    const restart = await seconds(() => shard.restartAll());
    lines.push(
      `${count / 1000} thousand messages of 1 KiB: a replica starts and catches up in ${catchUp.toFixed(1)} s; ` +
        `after kill -9 of all three, writable in ${restart.toFixed(1)} s`,
    );
  }
  return lines;
}

export async function timeStartUp() {
  const lines = [];
  for (const args of [['--help'], ['plan', EXAMPLES]]) {
    const total = await seconds(async () => {
      for (let count = 0; count < START_UPS; count++)
        if ((await sluice(args)).code !== 0) throw new Error(`sluice ${args[0]} failed`);
    });
    lines.push(`sluice ${args[0]}: ${(total / START_UPS).toFixed(2)} s`);
  }
  return lines;
}
