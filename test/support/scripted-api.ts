// Stands in for an API server, to stage faults that a real one cannot be made to show on demand.
import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { KubeConfig } from '@kubernetes/client-node';
import { onTestFinished } from 'vitest';
import { ApiClient } from '../../operator/kubernetes/api-client.ts';

export interface ScriptedRequest extends Pick<IncomingMessage, 'method' | 'socket' | 'headers'> {
  path: string;
  query: Record<string, string>;
  body: string;
}
export type Script = (request: ScriptedRequest, response: ServerResponse) => unknown;

export async function scriptedServer(script: Script) {
  const server = createServer((request, response) => {
    const { method, socket, headers } = request;
    const { pathname: path, searchParams } = new URL(request.url!, 'http://api');
    const query = Object.fromEntries(searchParams);
    void text(request).then((body) => script({ method, socket, headers, path, query, body }, response));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

export async function scriptedApi(script: Script) {
  const config = new KubeConfig();
  const url = await scriptedServer(script);
  config.loadFromClusterAndUser({ name: 'scripted', server: url, skipTLSVerify: true }, { name: 'user' });
  return new ApiClient(config);
}
