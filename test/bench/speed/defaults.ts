import { BOTH_HEADERS } from '../load-frames.ts';
import { isChosen, type Schedule } from '../schedule.ts';
import { sending } from './broker-loads.ts';
import { startSluice } from './brokers.ts';
import { compare } from './compare.ts';
import { whole } from './figures.ts';
import { startNats } from './nats.ts';

export const title =
  'All defaults (three copies, flush, signatures, TLS between replicas) beside NATS JetStream';

export async function* run(schedule: Schedule) {
  await using sluice = await startSluice({ copies: 3, flush: 'Sync', isSigned: true });
  await using quick = await startNats(false);
  await using safe = await startNats(true);
  const [binary, json] = BOTH_HEADERS.map((headers) => ({ ...sluice, label: `${headers} headers`, headers }));
  for (const [at, inFlight] of [64, 1024].entries()) {
    const name = `All defaults, ${whole(inFlight)} in flight`;
    if (!isChosen(schedule, name)) continue;
    yield await compare(
      {
        name,
        unit: 'send',
        servers: [binary!, quick, safe, json!],
        load: (server) =>
          'sending' in server
            ? server.sending(inFlight)
            : sending(server, { inFlight, headers: server.headers }),
        ratios: [
          { of: 'rate', target: 1 },
          { of: 'rate', own: 3, target: 1 },
          { of: 'rate', peer: 2 },
        ],
        warmUpShare: at === 0 ? 1 / 2 : 0,
      },
      schedule,
    );
  }
}
