import { isChosen, orFailure, type Schedule } from '../schedule.ts';
import { startSluice } from './brokers.ts';
import { compare } from './compare.ts';
import { sendingFromJava, startJavaProducer } from './java-load.ts';
import { KAFKA_VERSION, startKafka } from './kafka.ts';

const COPIES = 2;
const BATCH = 128;
const BATCHES_IN_FLIGHT = 16;

export const title =
  `Beside Kafka ${KAFKA_VERSION}: each side's Java producer, with ${BATCHES_IN_FLIGHT} batches of ${BATCH} messages of 1 KiB ` +
  'in flight; 8 queues, two copies that both acknowledge, no authentication';

export async function* run(schedule: Schedule) {
  await using kafka = await startKafka(COPIES, BATCH);
  await using producer = await startJavaProducer();
  const plan = { threads: BATCHES_IN_FLIGHT, batch: BATCH, headers: 'JSON' } as const;

  let warmUpShare = 1;
  for (const flush of ['Async', 'Sync'] as const) {
    const name = `Batches from Java, flush ${flush}`;
    if (!isChosen(schedule, name)) continue;
    await using sluice = await startSluice({ copies: COPIES, flush, isSigned: false });
    const verdict = compare(
      {
        name,
        unit: 'message',
        servers: [sluice, kafka],
        load: (it) =>
          'sending' in it ? it.sending(flush, BATCHES_IN_FLIGHT) : sendingFromJava(it, producer, plan),
        ratios: [{ of: 'rate', target: 2 }, { of: 'CPU' }],
        warmUpShare,
      },
      schedule,
    );
    yield await orFailure(name, verdict);
    warmUpShare = 1 / 6;
  }
}
