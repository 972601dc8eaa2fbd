import { createServer, type Server, type ServerResponse } from 'node:http';
import type { Registry } from '@prometheus-io/client';
import { isAllowedHost, UNKNOWN_HOST } from '../io/allowed-hosts.ts';

const MAX_SOCKETS = 1024;
const IDLE_TIMEOUT_MS = 10_000;

export interface ProbeSources {
  readonly allowedHosts: readonly string[] | undefined;
  readonly metrics: () => Promise<Registry>;
  /** Each of these functions returns why its probe should fail, or undefined. */
  readonly whyUnhealthy: () => string | undefined;
  readonly whyUnready: () => string | undefined;
}

export function createProbeServer(sources: ProbeSources): Server {
  const server = createServer(({ url = '', headers }, response) => {
    if (!isAllowedHost(headers.host, sources.allowedHosts)) return answer(response, 403, UNKNOWN_HOST);
    switch (url.split('?', 1)[0]) {
      case '/healthz':
        return answerProbe(response, sources.whyUnhealthy());
      case '/readyz':
        return answerProbe(response, sources.whyUnready());
      case '/metrics':
        return void answerMetrics(response, sources.metrics());
      default:
        return answer(response, 404, 'This port serves /metrics, /healthz and /readyz.');
    }
  });
  server.maxConnections = MAX_SOCKETS;
  return server.setTimeout(IDLE_TIMEOUT_MS);
}

function answerProbe(response: ServerResponse, failure: string | undefined): void {
  answer(response, failure === undefined ? 200 : 503, failure ?? 'ok');
}

async function answerMetrics(response: ServerResponse, scraped: Promise<Registry>): Promise<void> {
  const registry = await scraped;
  const text = await registry.metrics();
  response.writeHead(200, { 'content-type': registry.contentType }).end(text);
}

function answer(response: ServerResponse, status: number, text: string): void {
  response.writeHead(status, { 'content-type': 'text/plain; charset=utf-8' }).end(`${text}\n`);
}
