import type { Schedule } from '../schedule.ts';
import { sending } from './broker-loads.ts';
import { startSluice } from './brokers.ts';
import { compare } from './compare.ts';
import { startNats } from './nats.ts';

export const title =
  'All defaults (three copies, flush, signatures, TLS between replicas) beside NATS JetStream';

export async function* run(schedule: Schedule) {
  await using sluice = await startSluice({ copies: 3, flush: 'Sync', isSigned: true });
  await using quick = await startNats(false);
  await using safe = await startNats(true);
  for (const inFlight of [64, 1024])
    yield await compare(
      {
        name: `Three copies, ${inFlight} in flight`,
        unit: 'send',
        maxMemoryMib: 256,
        servers: [sluice, quick, safe],
        load: (server) => ('sending' in server ? server.sending(inFlight) : sending(server, { inFlight })),
        ratios: [{ of: 'rate' }, { of: 'rate', peer: 2 }],
      },
      schedule,
    );
}
