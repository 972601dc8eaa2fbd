// `sluice logs` reads the history of a running `sluice dev` over HTTP, on a socket in the data folder.
import { once } from 'node:events';
import { open, rm } from 'node:fs/promises';
import { createServer, get, type IncomingMessage, type ServerResponse } from 'node:http';
import { pipeline } from 'node:stream/promises';
import type { ClusterStatus } from '../api/status.ts';
import { codeOf, messageOf, UserError } from '../platform/errors.ts';
import { idOf } from '../platform/identity.ts';
import { type LogReader, type LogRequest, MAX_LINE_LENGTH, splitLines } from '../platform/logs.ts';
import type { StoredResource } from '../platform/platform.ts';
import { socketPath } from './dev-socket.ts';
import type { LogHistory, NumberedLine } from './log-history.ts';

/** This name is no longer than that of the folder's other socket, so it fits wherever that one does. */
const SOCKET_NAME = 'log.sock';
const MAX_READERS = 100;
/** JSON takes up to six characters for one. */
const MAX_ENCODED_LENGTH = 7 * MAX_LINE_LENGTH;

/** The caller must hold the data folder. Returns a function that stops serving. */
export async function serveLogs(dataDir: string, history: LogHistory): Promise<() => Promise<void>> {
  const folder = await open(dataDir, 'r');
  const path = socketPath(dataDir, folder, SOCKET_NAME);
  await rm(path, { force: true });
  const server = createServer((request, response) => void answer(history, request, response));
  server.maxConnections = MAX_READERS;
  await once(server.listen(path), 'listening');
  return async () => {
    server.close().closeAllConnections();
    await folder.close();
  };
}

async function answer(
  history: LogHistory,
  { url }: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  const query = new URLSearchParams(url?.split('?')[1]);
  const [clusterId, from] = [query.get('cluster') ?? '', Number.parseInt(query.get('from') ?? '') || 0];
  const left = new AbortController();
  response.on('close', () => left.abort()).flushHeaders();
  const lines =
    query.get('follow') === 'true'
      ? history.follow(clusterId, from, left.signal)
      : history.read(clusterId, from);
  async function* encode(): AsyncGenerator<string> {
    for await (const line of lines) yield `${JSON.stringify(line)}\n`;
  }
  // The pipeline fails only when the reader has left.
  await pipeline(encode, response).catch(() => undefined);
}

export function readDevLogs(
  dataDir: string,
  cluster: StoredResource,
  { signal, notify }: LogRequest,
): LogReader {
  let next = 0;
  async function* read(follow: boolean): AsyncGenerator<NumberedLine> {
    const query = new URLSearchParams({ cluster: idOf(cluster), from: `${next}`, follow: `${follow}` });
    const response = await request(dataDir, `/?${query.toString()}`, signal);
    try {
      for await (const text of splitLines(response.setEncoding('utf8'), MAX_ENCODED_LENGTH)) {
        const line = JSON.parse(text) as NumberedLine;
        if (line.number > next && (follow || next > 0))
          notify(`${line.number - next} lines were skipped, since they came faster than they were read`);
        next = line.number + 1;
        yield line;
      }
    } catch (error) {
      if (codeOf(error) !== 'ECONNRESET' || signal.aborted) throw error;
      const message = `the sluice dev on ${dataDir} has stopped`;
      if (!follow) throw new UserError(message);
      notify(message);
    }
  }
  return {
    members: (cluster.status as ClusterStatus | undefined)?.members?.map(({ name }) => name) ?? [],
    earlier: () => read(false),
    async follow(print) {
      for await (const line of read(true)) await print(line);
    },
  };
}

async function request(dataDir: string, path: string, signal: AbortSignal): Promise<IncomingMessage> {
  try {
    await using folder = await open(dataDir, 'r');
    const sent = get({ socketPath: socketPath(dataDir, folder, SOCKET_NAME), path, signal, agent: false });
    // A later error ends the response too, and is handled there.
    sent.on('error', () => undefined);
    return ((await once(sent, 'response')) as [IncomingMessage])[0];
  } catch (error) {
    const cause = codeOf(error) === 'ENOENT' ? 'it has stopped, or is of an older release' : messageOf(error);
    throw new UserError(`cannot read the logs of the sluice dev on ${dataDir}: ${cause}`);
  }
}
