// Runs in a network namespace, and prints its verdicts as JSON. Its argument is the schedule.
import type { Schedule } from '../schedule.ts';
import { startRocket, startSluice } from './brokers.ts';
import { compare } from './compare.ts';
import { receivingOverGrpc, sendingOverGrpc } from './sdk-loads.ts';

const PLAN = { copies: 2, flush: 'Async', isSigned: false } as const;
const schedule: Schedule = JSON.parse(process.argv[2]!);

await using sluice = await startSluice(PLAN);
await using rocket = await startRocket(PLAN, true);
const shared = {
  servers: [sluice, rocket],
  unit: 'message',
  maxMemoryMib: 256,
  ratios: [{ of: 'rate', target: 2 }],
} as const;
const sends = await compare(
  { ...shared, name: 'gRPC sends, 64 in flight', load: (it) => sendingOverGrpc(it, 64), warmUpMs: 30_000 },
  schedule,
);
const receives = await compare(
  { ...shared, name: 'gRPC receive and ack', load: (it) => receivingOverGrpc(it), warmUpMs: 15_000 },
  schedule,
);
console.log(JSON.stringify([sends, receives]));
