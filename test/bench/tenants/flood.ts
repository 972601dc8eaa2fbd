// The flood runs in a process of its own, so that it cannot delay the measuring client's event loop.
import { once } from 'node:events';
import { type SendPlan, sendFor } from '../send-load.ts';
import { openPuller } from '../speed/puller.ts';
import { openGrpcProducer } from '../speed/sdk-loads.ts';
import { repeatFor, Tally } from '../tally.ts';

export interface Flood {
  readonly kind: keyof typeof FLOODS;
  readonly grpcPort: number;
  readonly plan: SendPlan;
  readonly durationMs: number;
}

export interface Flooded {
  /** These are the messages that were acknowledged or received in the flood's time. */
  readonly count: number;
  readonly refused: number;
}

async function send({ plan, durationMs }: Flood): Promise<Flooded> {
  let refused = 0;
  const tally = new Tally();
  const sending = sendFor({ ...plan, refused: () => refused++ }, durationMs, tally);
  // What is still on its way when the time is up is of no interest, and may take long to be answered.
  await Promise.race([sending, once(AbortSignal.timeout(durationMs), 'abort')]);
  return { count: tally.count, refused };
}

/** Reads the topic again and again, with `inFlight` pulls open on each connection. */
async function pull({ plan, durationMs }: Flood): Promise<Flooded> {
  const { topic, queues, inFlight, connections = 1 } = plan;
  const tally = new Tally();
  const drain = async () => {
    const puller = await openPuller(plan);
    const cursors = Array.from({ length: inFlight }, (_, at) => ({
      topic: String(topic),
      queueId: at % queues,
      offset: 0,
      values: { consumerGroup: String(topic) },
    }));
    await repeatFor(durationMs, inFlight, tally, async (lane) => {
      return (await puller.pull(cursors[lane]!)) ?? (cursors[lane]!.offset = 0);
    });
  };
  await Promise.all(Array.from({ length: connections }, drain));
  return { count: tally.count, refused: 0 };
}

async function sendOverGrpc({ plan, grpcPort, durationMs }: Flood): Promise<Flooded> {
  const tally = new Tally();
  const produce = async () => {
    const producer = await openGrpcProducer(grpcPort, String(plan.topic), plan.credentials);
    await repeatFor(durationMs, plan.inFlight, tally, producer.send);
  };
  await Promise.all(Array.from({ length: plan.connections ?? 1 }, produce));
  return { count: tally.count, refused: 0 };
}

const FLOODS = { sends: send, pulls: pull, 'gRPC sends': sendOverGrpc };

const [flood] = (await once(process, 'message')) as [Flood];
process.send!('started');
process.send!(await FLOODS[flood.kind](flood), () => process.exit());
