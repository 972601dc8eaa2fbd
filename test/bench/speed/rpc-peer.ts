// rpc-peer.ts ws|fastify|grpc inline|piscina: one of the usual Node stacks. It sends its port to its parent.
import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { Piscina } from 'piscina';
import { add } from './rpc-module.js';

const functions = { add };
const HOST = '127.0.0.1';
const [stack, place] = process.argv.slice(2) as [keyof typeof STACKS, string];

const pool =
  place === 'piscina' &&
  new Piscina({
    filename: new URL('./rpc-module.js', import.meta.url).href,
    // The fastest settings found on two cores, at several times the speed of Piscina's defaults.
    minThreads: 1,
    maxThreads: 1,
    concurrentTasksPerWorker: 128,
    recordTiming: false,
  });

/** An inline function's result is used at once, with no promise in between. */
function invoke(name: 'add', params, use: (result: unknown) => void) {
  if (pool) void pool.run(params, { name }).then(use);
  else use(functions[name](params));
}

const STACKS = {
  async ws() {
    const { WebSocketServer } = await import('ws');
    const server = new WebSocketServer({ host: HOST, port: 0 }).on('connection', (client) =>
      client.on('message', (data: Buffer) => {
        const { id, method, params } = JSON.parse(data.toString());
        invoke(method, params, (result) => client.send(JSON.stringify({ jsonrpc: '2.0', id, result })));
      }),
    );
    await once(server, 'listening');
    return (server.address() as AddressInfo).port;
  },
  async fastify() {
    const app = (await import('fastify')).default();
    app.post('/', ({ body: { id, method, params } }, reply) =>
      invoke(method, params, (result) => void reply.send({ jsonrpc: '2.0', id, result })),
    );
    return Number(new URL(await app.listen({ host: HOST, port: 0 })).port);
  },
  async grpc() {
    const { Server, ServerCredentials } = await import('@grpc/grpc-js');
    const { loadSync } = await import('@grpc/proto-loader');
    const server = new Server({ 'grpc.enable_channelz': 0 });
    server.addService(loadSync(join(import.meta.dirname, 'rpc.proto'))['bench.Maths'], {
      add: ({ request }, done) => invoke('add', request, (result) => done(null, result)),
    });
    return promisify(server.bindAsync.bind(server))(`${HOST}:0`, ServerCredentials.createInsecure());
  },
};

process.send!(await STACKS[stack]());
process.on('disconnect', () => process.exit());
