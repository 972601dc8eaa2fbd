import { startOtlpReceiver } from '../../support/otlp.ts';
import { rpcSettings } from '../../support/pod.ts';
import { isChosen, type Schedule } from '../schedule.ts';
import { compare } from './compare.ts';
import { overHttp, overWebSockets } from './rpc-load.ts';
import { startService } from './rpc.ts';

const LOADS = {
  'WebSocket calls': (port: number) => overWebSockets({ port, connections: 4, inFlight: 32 }),
  'HTTP calls': (port: number) => overHttp({ port, connections: 128 }),
};

export const title = 'What tracing and the access log cost: a trivial function, 128 calls in flight';

export async function* run(schedule: Schedule) {
  await using receiver = await startOtlpReceiver({ keepsSpans: false });
  const tracing = (share: number) => ({
    OTEL_EXPORTER_OTLP_ENDPOINT: receiver.endpoints.http,
    OTEL_TRACES_SAMPLER: 'parentbased_traceidratio',
    OTEL_TRACES_SAMPLER_ARG: String(share),
  });
  for (const [name, load] of Object.entries(LOADS).filter(([it]) => isChosen(schedule, it))) {
    await using off = await startService('http');
    await using some = await startService('http', { env: tracing(0.01) });
    await using all = await startService('http', { env: tracing(1) });
    await using logged = await startService('http');
    logged.pod.process.stdout!.removeAllListeners('data').resume();
    logged.pod.send({ type: 'configure', settings: { ...rpcSettings(), accessLog: true } });
    const labels = ['Neither', 'Tracing 1% of calls', 'Tracing every call', 'The access log'];
    const servers = [off, some, all, logged].map((server, at) =>
      Object.assign(server, { label: labels[at]! }),
    );
    yield await compare(
      { name, unit: 'call', servers, load: ({ port }) => load(port), ratios: [] },
      schedule,
    );
  }
}
