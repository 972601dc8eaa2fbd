import { connect } from 'node:http2';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { encodeTextFrame } from '../../runtime/grpc/framing.ts';
import { startRpcPod } from '../support/pod.ts';
import { post, request } from '../support/rpc-client.ts';

const CALLS = 10;
const TEXT = 'x'.repeat(1_000_000);
/** The tag of field 1, and the length of TEXT as a varint. */
const TEXT_PREFIX = Buffer.of(0x0a, 0xc0, 0x84, 0x3d);
const PROTO = 'syntax = "proto3"; message M { string text = 1; } service S { rpc Hang(M) returns (M); }';

/** Every thread of the pod runs this, and says what it holds after a collection. */
const WEIGH = `
const { threadId } = process.getBuiltinModule('worker_threads');
const scales = new BroadcastChannel('weigh');
scales.unref();
scales.onmessage = () => {
  gc();
  gc();
  const { heapUsed, external } = process.memoryUsage();
  const answers = new BroadcastChannel('weight');
  answers.postMessage([threadId, heapUsed + external]);
  answers.close();
};`;

const SOURCE = `
const waiting = [];
export const hang = () => new Promise((resolve) => waiting.push(resolve));
export const started = () => waiting.length;
const [scales, answers] = [new BroadcastChannel('weigh'), new BroadcastChannel('weight')];
/** The threads are the core, one for IO, and this worker. */
export const weigh = () => new Promise((resolve) => {
  const weights = new Map();
  answers.onmessage = ({ data }) => weights.set(...data).size === 3 && resolve([...weights.values()].reduce((a, b) => a + b));
  scales.postMessage('now');
});`;

let pod, session;
const ignore = () => undefined;
const ask = async (method) => (await (await post(pod, request(method))).json()).result;
const send = (path, body) =>
  fetch(`http://127.0.0.1:${pod.ports.http}${path}`, { method: 'POST', body: JSON.stringify(body) }).catch(
    ignore,
  );

beforeAll(async () => {
  pod = await startRpcPod(SOURCE, {
    files: { 'hang.proto': PROTO },
    methods: { hang: { route: 'POST /hang' } },
    sizes: { handlers: 200 },
    execArgv: ['--expose-gc', '--import', `data:text/javascript,${encodeURIComponent(WEIGH)}`],
  });
  session = connect(`http://127.0.0.1:${pod.ports.grpc}`).on('error', ignore);
});
afterAll(() => {
  session?.destroy();
  return pod?.stop();
});

test.each(
  Object.entries({
    'JSON-RPC': () => send('/', request('hang', [TEXT])),
    'a batch': () => send('/', [request('hang', [TEXT])]),
    'a route': () => send('/hang', { text: TEXT }),
    gRPC: () =>
      session
        .request({ ':method': 'POST', ':path': '/S/Hang', 'content-type': 'application/grpc' })
        .on('error', ignore)
        .end(encodeTextFrame(Buffer.concat([TEXT_PREFIX, Buffer.from(TEXT)])), 'latin1'),
  }),
)('no thread keeps the body of a call by %s whose handler has let go of it', async (_way, hang) => {
  const [weight, started] = [await ask('weigh'), await ask('started')];

  for (let sent = 0; sent < CALLS; sent++) void hang();

  await expect.poll(() => ask('started')).toBe(started + CALLS);
  await expect.poll(async () => (await ask('weigh')) - weight).toBeLessThan((CALLS * TEXT.length) / 2);
});
