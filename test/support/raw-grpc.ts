// gRPC calls on a bare HTTP/2 session, for what no real client would do.
import { once } from 'node:events';
import { type ClientHttp2Session, connect, type Settings } from 'node:http2';
import { encodeFrames, PREFIX_BYTES } from '../../dist/runtime/grpc/framing.js';
import { methodNamed } from '../../dist/runtime/rocketmq/methods.js';

const ignore = () => undefined;

export async function dialGrpc(port: number, settings: Settings = {}) {
  const session = connect(`http://127.0.0.1:${port}`, { settings, maxSessionMemory: 2048 }).on(
    'error',
    ignore,
  );
  await once(session, 'remoteSettings');
  return Object.assign(session, { [Symbol.dispose]: () => session.destroy() });
}

/** Opens a call of the broker's API, and sends none of its request. */
export function openCall(session: ClientHttp2Session, name: string, metadata = {}) {
  const headers = { ':method': 'POST', ':path': methodNamed(name).path, 'content-type': 'application/grpc' };
  return session.request({ ...headers, 'x-mq-client-id': 'raw', ...metadata }).on('error', ignore);
}

export function requestFrame(name: string, request: object | Buffer): Buffer {
  return encodeFrames([Buffer.isBuffer(request) ? request : methodNamed(name).requestSerialize(request)]);
}

/** Resolves to the first response, or to the headers if they already had the status. It never tries again. */
export async function rawCall(
  session: ClientHttp2Session,
  name: string,
  request: object | Buffer,
  metadata = {},
) {
  const stream = openCall(session, name, metadata).end(requestFrame(name, request));
  const [[headers], chunks] = await Promise.all([once(stream, 'response'), stream.toArray()]);
  const bytes = Buffer.concat(chunks);
  if (bytes.length === 0) return headers;
  return methodNamed(name).responseDeserialize(
    bytes.subarray(PREFIX_BYTES, PREFIX_BYTES + bytes.readUInt32BE(1)),
  );
}
