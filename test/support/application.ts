import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { type IncomingMessage, request, type RequestOptions } from 'node:http';
import { join } from 'node:path';
import { type Pod, type RpcPodOptions, startRpcPod } from './pod.ts';

/** A plain script. It notes what it sees in a file, and tests end its waits by making files. */
const SOURCE = `
import { createHash } from 'node:crypto';
import { appendFileSync, existsSync } from 'node:fs';
import { createServer } from 'node:http';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { setTimeout } from 'node:timers/promises';
import { WebSocketServer } from ${JSON.stringify(import.meta.resolve('ws'))};

const file = (name) => import.meta.dirname + '/' + name;
const note = (event) => appendFileSync(file('events'), event + ';');
const until = async (name) => { while (!existsSync(file(name))) await setTimeout(5); };
const who = process.env.NODE_APP_INSTANCE + '/' + crypto.randomUUID();
let produced = 0;
let consumed = 0;

async function digest(request) {
  const hash = createHash('sha256');
  for await (const chunk of request) { hash.update(chunk); consumed += chunk.length; }
  return hash.digest('hex');
}

const routes = {
  who: (request, response) => response.end(who),
  echo: async (request, response) => {
    const { method, url, rawHeaders, socket } = request;
    const body = Buffer.concat(await request.toArray()).toString('latin1');
    response.writeHead(201, 'Made', { 'Set-Cookie': ['a=1', 'b=2'], 'X-Name': 'caf\\xe9', Vary: 'Accept' });
    response.end(Buffer.from(JSON.stringify({ method, url, rawHeaders, body, address: socket.remoteAddress, port: socket.remotePort })));
  },
  text: (request, response) => response.end('żółć'),
  status: (request, response) => response.writeHead(Number(request.url.split('=')[1])).end(),
  trailers: (request, response) => {
    response.writeEarlyHints({ link: '</a.css>; rel=preload' });
    response.write('one,');
    response.addTrailers({ sum: '3' });
    response.end('two');
  },
  digest: async (request, response) => {
    await until('read');
    response.end(await digest(request).catch((error) => note('upload ' + error.code)));
  },
  early: (request, response) => {
    const read = digest(request);
    response.writeHead(202).end();
    read.then(note);
  },
  download: (request, response) => {
    const chunks = (function* () { for (; produced < 1024; produced++) yield Buffer.alloc(65536, produced); })();
    pipeline(Readable.from(chunks), response).catch((error) => note('download ' + error.code));
  },
  large: (request, response) => response.end('é'.repeat(10_000_000)),
  progress: (request, response) => response.end(JSON.stringify({ produced, consumed })),
  events: async (request, response) => {
    response.writeHead(200, { 'content-type': 'text/event-stream', connection: 'keep-alive' }).flushHeaders();
    response.on('close', () => note('events closed'));
    await until('event');
    response.write('data: 1\\n\\n');
  },
  hold: async (request, response) => {
    note('holding');
    response.on('close', () => note(response.writableEnded ? 'answered' : 'left'));
    await until('release');
    response.end(who);
  },
  spin: (request) => request.resume().on('end', () => { for (;;); }),
  throw: () => { throw new Error('the password is hunter2'); },
  reset: (request) => request.socket.destroy(),
  cut: async (request, response) => { response.write('half'); await until('cut'); response.destroy(); },
  long: (request, response) => response.writeHead(200, { 'content-length': 2 }).end('four'),
  raw: (request) => request.socket.end(decodeURIComponent(request.url.split('?')[1])),
  pause: (request, response) => request.once('readable', async () => {
    response.writeHead(202).end();
    await until('resume');
    note(await digest(request));
  }),
  exit: () => process.exit(3),
};

const server = createServer((request, response) => {
  const route = routes[request.url.split(/[/?]/)[1]];
  if (route) route(request, response);
  else response.writeHead(404).end();
});
server.shouldUpgradeCallback = ({ headers }) => ['websocket', 'count'].includes(headers.upgrade);
server.on('upgrade', async (request, socket, head) => {
  if (request.headers.upgrade === 'websocket')
    return sockets.handleUpgrade(request, socket, head, (it) => sockets.emit('connection', it));
  let count = 0;
  socket.write('HTTP/1.1 101 Counting\\r\\n\\r\\n');
  socket.on('data', (bytes) => (count += bytes.length)).on('end', () => socket.end(String(count)));
});
const sockets = new WebSocketServer({ noServer: true }).on('connection', (socket) => {
  socket.on('message', (data, binary) => socket.send(data, { binary })).on('close', (code) => note('socket ' + code));
  socket.send(who);
});
process.on('SIGTERM', () => {
  for (const socket of sockets.clients) socket.close(1012);
  server.close(() => note('stopped'));
});
server.listen(3000);
`;

export function startApplication(options: RpcPodOptions = {}): Promise<Pod> {
  return startRpcPod(SOURCE, options);
}

export function noted(pod: Pod): string[] {
  return readFileSync(join(pod.dir, 'events'), { encoding: 'utf8', flag: 'a+' }).split(';').slice(0, -1);
}

export function urlOf(pod: Pod, path: string): string {
  return `http://127.0.0.1:${pod.ports.http}${path}`;
}

export async function textAt(pod: Pod, path: string, init?: RequestInit): Promise<string> {
  return (await fetch(urlOf(pod, path), init)).text();
}

/** Unlike `fetch`, this sends the path and the headers exactly as they are given. */
export async function send(pod: Pod, options: RequestOptions, body?: Buffer): Promise<IncomingMessage> {
  const outgoing = request({ host: '127.0.0.1', port: pod.ports.http, agent: false, ...options });
  const [response] = await once(outgoing.end(body), 'response');
  return response;
}
