import { subscribe } from 'node:diagnostics_channel';
import type { Server, ServerResponse } from 'node:http';
import { isEngineIo } from '../model/engine-io.ts';
import { readTarget } from '../model/http-text.ts';
import type { CallSource } from '../model/messages.ts';
import type { Application } from './application.ts';
import { VirtualSocket } from './virtual-socket.ts';

/** A worker keeps sockets for this many of its latest clients. Any other client's request gets a new one. */
const MAX_KEPT_SOCKETS = 1024;

/** Serves requests with a server of `node:http`. The server is looked up for each new socket. */
export function serveWithServer(findServer: () => Server): Application {
  const sockets = new Map<CallSource, VirtualSocket>();
  subscribe('http.server.request.start', (message) => {
    const { socket, response } = message as { socket: unknown; response: ServerResponse };
    if (socket instanceof VirtualSocket) socket.beginResponse(response);
  });
  subscribe('http.server.response.finish', (message) => {
    const { socket } = message as { socket: unknown };
    if (socket instanceof VirtualSocket) socket.endResponse();
  });

  const connect = (origin: CallSource): VirtualSocket => {
    const socket = new VirtualSocket(origin.address, origin.socket!);
    release(origin);
    if (sockets.size >= MAX_KEPT_SOCKETS) release(sockets.keys().next().value!);
    sockets.set(origin, socket);
    findServer().emit('connection', socket);
    // After a first read, a stream passes data on at once, so the request runs as a part of its call.
    socket.read(0);
    return socket;
  };
  const release = (origin: CallSource): void => {
    sockets.get(origin)?.release();
    sockets.delete(origin);
  };

  return (request, { origin, io, span }) => {
    const kept = sockets.get(origin);
    // Node runs a connection's requests in the asynchronous context of its first, and so in that one's trace.
    const socket = kept?.isFree && !span ? kept : connect(origin);
    const { verb, url } = readTarget(request.message);
    // Engine.IO holds a GET until it has something to send.
    if (verb === 'GET' && isEngineIo(url)) io.linger();
    return socket.serve(request, io);
  };
}
