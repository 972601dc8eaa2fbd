// Closed-loop calls that check every result. They are light, since they share the machine with the server.
import { once } from 'node:events';
import type { Socket } from 'node:net';
import { Sender, WebSocket } from 'ws';
import { inParallel } from '../../support/in-parallel.ts';
import { dial } from '../../support/remoting-client.ts';
import { repeatFor, type Tally } from '../tally.ts';
import type { Load } from './compare.ts';
import { openGrpc } from './grpc-pipe.ts';

const TEXT_FRAME = { fin: true, opcode: 1, mask: true, readOnly: false, rsv1: false };
let lineCount = 0;
/** Its own for each connection, so that an answer on the wrong one shows. */
const newAddend = () => 1 + (lineCount++ % 90);

interface Line {
  run(endMs: number, tally: Tally): Promise<void>;
  /** The server has asked for a new connection, as Sluice does when it adds an IO thread. */
  isLeaving(): boolean;
  close(): void;
}

export interface CallPlan {
  readonly port: number;
  readonly connections: number;
  /** On each connection. */
  readonly inFlight?: number;
  /** Of a parameter that the function ignores. */
  readonly paddingBytes?: number;
  /** The lines of an order that the function ignores, of about 85 bytes each. */
  readonly orderLines?: number;
  /** Takes the place of `dial`, for HTTP. */
  readonly connect?: () => Promise<Socket>;
  /** The certificate to trust, for TLS. */
  readonly ca?: string;
}

function requestText(id: number, b: number, { paddingBytes = 0, orderLines = 0 }: CallPlan) {
  const lines = Array.from({ length: orderLines }, (_, at) => ({
    sku: `SKU-${1000 + at}`,
    name: `Item number ${at}`,
    quantity: at + 1,
    price: 9.95 * at,
    tags: ['new'],
  }));
  const padding = 'x'.repeat(paddingBytes) || undefined;
  const params = { a: id, b, padding, order: orderLines > 0 ? { lines } : undefined };
  return JSON.stringify({ jsonrpc: '2.0', id, method: 'add', params });
}

/** Returns its id. */
function checkAnswer(text: string, addend: number): number {
  const { id, result } = JSON.parse(text);
  if (result?.sum !== id + addend) throw new Error(`a wrong answer: ${text}`);
  return id;
}

async function overLines(plan: CallPlan, open: (plan: CallPlan) => Promise<Line>): Promise<Load> {
  const lines: Line[] = [];
  await inParallel(plan.connections, 64, async () => void lines.push(await open(plan)));
  return {
    run(durationMs, tally) {
      const endMs = performance.now() + durationMs;
      const keepUp = async (_: Line, at: number) => {
        for (await lines[at]!.run(endMs, tally); lines[at]!.isLeaving(); await lines[at]!.run(endMs, tally)) {
          lines[at]!.close();
          lines[at] = await open(plan);
        }
      };
      return Promise.all(lines.map(keepUp));
    },
    [Symbol.asyncDispose]: async () => lines.forEach((line) => line.close()),
  };
}

/** Keeps every request open on a socket. `listen` is given what to call with each answer. */
function cycle(
  socket: Socket,
  { requests, addend }: { requests: Buffer[]; addend: number },
  listen: (answered: (text: string) => void) => void,
  isLeaving = () => false,
): Line {
  const sentAtMs = new Float64Array(requests.length);
  const freeIds = [...requests.keys()];
  let round: { endMs: number; tally: Tally; done: PromiseWithResolvers<void> };
  let nowMs = 0;
  const fill = () => {
    if (nowMs >= round.endMs || isLeaving())
      return freeIds.length === requests.length ? round.done.resolve() : undefined;
    if (freeIds.length === 0) return;
    for (const id of freeIds) sentAtMs[id] = nowMs;
    const due = freeIds.splice(0).map((id) => requests[id]!);
    socket.write(due.length === 1 ? due[0]! : Buffer.concat(due));
  };
  socket.prependListener('data', () => (nowMs = performance.now()));
  listen((text) => {
    const id = checkAnswer(text, addend);
    round.tally.add(nowMs - sentAtMs[id]!);
    freeIds.push(id);
  });
  // This listener is the last, so the answers in one read are followed by one write.
  socket.on('data', fill).on('error', () => undefined);
  socket.on('close', () => round?.done.reject(new Error('the server closed the connection')));
  return {
    run(endMs, tally) {
      round = { endMs, tally, done: Promise.withResolvers() };
      nowMs = performance.now();
      fill();
      return round.done.promise;
    },
    isLeaving,
    close: () => socket.destroy(),
  };
}

export const overWebSockets = (plan: CallPlan) =>
  overLines(plan, async ({ port, inFlight = 1, ca }) => {
    const client = new WebSocket(`${ca ? 'wss' : 'ws'}://127.0.0.1:${port}/`, {
      perMessageDeflate: false,
      ca,
    });
    const [[{ socket }]] = await Promise.all([once(client, 'upgrade'), once(client, 'open')]);
    const addend = newAddend();
    const requests = Array.from({ length: inFlight }, (_, id) =>
      Buffer.concat(Sender.frame(Buffer.from(requestText(id, addend, plan)), TEXT_FRAME)),
    );
    return cycle(socket, { requests, addend }, (answered) =>
      client.on('message', (data: Buffer) => answered(data.toString())),
    );
  });

/** One call at a time on each connection, as HTTP clients make them. */
export const overHttp = (plan: CallPlan) =>
  overLines(plan, async ({ port, connect = () => dial(`127.0.0.1:${port}`, 5000) }) => {
    const socket = await connect();
    const addend = newAddend();
    const body = requestText(0, addend, plan);
    const head = `POST / HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\ncontent-length: ${body.length}`;
    let [text, isLeaving] = ['', false];
    return cycle(
      socket,
      { requests: [Buffer.from(`${head}\r\n\r\n${body}`)], addend },
      (answered) =>
        socket.on('data', (chunk: Buffer) => {
          if (!(text += chunk.toString('latin1')).endsWith('}')) return;
          isLeaving = text.includes('Connection: close');
          answered(text.slice(text.indexOf('\r\n\r\n')));
          text = '';
        }),
      () => isLeaving,
    );
  });

/** With `items`, each call is a stream of that many. Numbers stay under 128, where protobuf takes one byte for each. */
export const overGrpc = (plan: CallPlan, items?: number) =>
  overLines(plan, async ({ port, inFlight = 1 }) => {
    const [pipe, addend] = [await openGrpc(port), newAddend()];
    const step = async (lane: number) => {
      const [method, a, b] = items ? ['Count', 1, items + 1] : ['Add', lane, addend];
      const sums = await pipe.call(`/bench.Maths/${method}`, Buffer.of(8, a, 16, b));
      if (sums.length === 0 && pipe.isLeaving()) return undefined;
      if (sums.length !== (items ?? 1) || sums.at(-1)![1] !== (items ?? a + b))
        throw new Error(`a wrong answer to ${method}`);
      return sums.length;
    };
    return {
      run: (endMs, tally) => repeatFor(endMs - performance.now(), inFlight, tally, step),
      isLeaving: pipe.isLeaving,
      close: pipe.close,
    };
  });
