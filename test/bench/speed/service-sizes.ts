import { createClient } from '../../../runtime/client/index.ts';
import { serverCertificate } from '../../support/pod.ts';
import { repeatFor } from '../tally.ts';
import type { Load } from './compare.ts';
import { bySize, type Family } from './family.ts';
import { overGrpc, overHttp, overWebSockets } from './rpc-load.ts';
import { startService } from './rpc.ts';

type Service = Awaited<ReturnType<typeof startService>>;

const PADDING_BYTES = [100, 10_240, 102_400, 4_000_000];
const USUAL = { connections: 4, inFlight: 32 };
const { cert, key } = await serverCertificate();

const start = () => startService('http');
const unit = 'call';

export const SERVICE_FAMILIES: Family<Service>[] = [
  {
    name: 'WebSocket, bytes',
    unit,
    start,
    loads: bySize(PADDING_BYTES, ({ port }, paddingBytes) =>
      overWebSockets({
        port,
        paddingBytes,
        connections: 4,
        inFlight: Math.min(32, Math.ceil(1e6 / paddingBytes)),
      }),
    ),
  },
  {
    name: 'HTTP, bytes',
    unit,
    start,
    loads: bySize(PADDING_BYTES, ({ port }, paddingBytes) =>
      overHttp({ port, paddingBytes, connections: Math.min(128, Math.ceil(16e6 / paddingBytes)) }),
    ),
  },
  {
    name: 'WebSocket, connections',
    unit,
    // Each keeps a call open, which is more than a queue holds by default.
    start: () => startService('http', { scheduler: { maxQueueLength: 10_000 } }),
    loads: bySize([1, 100, 1000, 10_000], ({ port }, connections) => overWebSockets({ port, connections })),
  },
  {
    name: 'TLS',
    unit,
    start: () => startService('http', { files: { 'server-tls/tls.crt': cert, 'server-tls/tls.key': key } }),
    loads: [['WebSocket', ({ port }) => overWebSockets({ port, ...USUAL, ca: cert })]],
  },
  {
    name: 'Process isolation',
    unit,
    start: () => startService('http', { workload: { isolation: 'Process' } }),
    loads: [['WebSocket', ({ port }) => overWebSockets({ port, ...USUAL })]],
  },
  {
    name: 'gRPC streams, items',
    unit: 'item',
    start: () => startService('grpc'),
    loads: bySize([10, 100], ({ port }, items) => overGrpc({ port, connections: 4, inFlight: 4 }, items)),
  },
  { name: 'Our client, calls in flight', unit, start, loads: bySize([1, 128], callingWithClient) },
];

async function callingWithClient({ port }: Service, inFlight: number): Promise<Load> {
  const client = createClient({ url: `http://127.0.0.1:${port}` });
  const call = async (a: number) => {
    if ((await client.call('add', { a, b: 1 })).sum !== a + 1) throw new Error('a wrong answer');
    return 1;
  };
  return {
    run: (durationMs, tally) => repeatFor(durationMs, inFlight, tally, call),
    [Symbol.asyncDispose]: () => client[Symbol.asyncDispose](),
  };
}
