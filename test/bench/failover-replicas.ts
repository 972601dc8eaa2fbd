// The longest gap between acknowledged sends while one replica is frozen, or is killed with no operator.
import { setTimeout } from 'node:timers/promises';
import { SILENCE_LIMIT_MS } from '../../runtime/control/shard.ts';
import { SendLoad } from '../support/send-load.ts';
import { CREDENTIALS, Shard } from '../support/shard.ts';
import { until } from '../support/until.ts';
import type { Outcome } from './failover-rounds.ts';

/** A fault lasts until the master has noticed it, and has had the set changed if an operator is there. */
const FAULT_MS = SILENCE_LIMIT_MS + 1000;
const IN_FLIGHT = 4;

/** The first is the measure of the machine's own pauses. */
const FAULTS = {
  'no fault': { signal: 0, operatorAway: false },
  'frozen replica': { signal: 'SIGSTOP', operatorAway: false },
  'killed replica, no operator': { signal: 'SIGKILL', operatorAway: true },
} as const;

export async function measureReplicaFaults(rounds: number): Promise<Outcome[]> {
  await using shard = await Shard.start();
  const address = `127.0.0.1:${shard.master.ports.remoting}`;
  const target = { nameServer: address, credentials: CREDENTIALS, topic: 'orders' };
  await using load = new SendLoad(target, { address, writeQueueNums: 8 }, IN_FLIGHT);
  const isWhole = () => shard.record!.inSync.length === 3 && shard.master.replica!.quorum === 2;
  const outcomes: Outcome[] = [];
  for (const [fault, { signal, operatorAway }] of Object.entries(FAULTS)) {
    const outcome: Outcome = { fault, sender: 'steady sends', gapsMs: [], limitMs: FAULT_MS, failures: 0 };
    for (let round = 0; round < rounds; round++) {
      await until(isWhole);
      await load.acknowledgeMore(1000);
      const replica = shard.followers[0]!;
      [load.longestGapMs, load.failures, shard.operatorAway] = [0, 0, operatorAway];
      replica.process.kill(signal);
      await setTimeout(FAULT_MS);
      if (signal === 'SIGSTOP') replica.process.kill('SIGCONT');
      // A gap is known only when it ends.
      const hasEnded = await Promise.race([load.acknowledgeMore(1).then(() => true), setTimeout(FAULT_MS)]);
      outcome.gapsMs.push(hasEnded ? load.longestGapMs : null);
      outcome.failures += load.failures;
      if (signal === 'SIGKILL') {
        const restarted = await shard.startMember(replica.name);
        await restarted.until(() => restarted.report?.ready);
      }
    }
    outcomes.push(outcome);
  }
  return outcomes;
}
