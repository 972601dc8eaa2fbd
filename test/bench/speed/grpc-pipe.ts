// The least HTTP/2 that carries gRPC calls. Node's own client takes as much CPU as the servers that it would measure.
import { dial } from '../../support/remoting-client.ts';

const PREFACE = 'PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n';
const Frame = { data: 0, headers: 1, reset: 3, settings: 4, ping: 6, goAway: 7, window: 8 };
const Flag = { end: 1, ack: 1, endHeaders: 4 };
const FRAME_HEADER_BYTES = 9;
const MESSAGE_PREFIX_BYTES = 5;
const FIRST_WINDOW = 65_535;
const WINDOW = 2 ** 30;
const INITIAL_WINDOW_SETTING = 4;
/** HPACK's numbers: the name `:path`, and the first entry of the table that a connection builds. */
const [PATH_INDEX, FIRST_DYNAMIC_INDEX] = [4, 62];

interface OpenCall {
  readonly chunks: Buffer[];
  readonly done: PromiseWithResolvers<Buffer[]>;
}

function frame(type: number, flags: number, stream: number, payload: Buffer) {
  const bytes = Buffer.allocUnsafe(FRAME_HEADER_BYTES + payload.length);
  bytes.writeUIntBE(payload.length, 0, 3);
  [bytes[3], bytes[4]] = [type, flags];
  bytes.writeUInt32BE(stream, 5);
  bytes.set(payload, FRAME_HEADER_BYTES);
  return bytes;
}

function u32(value: number) {
  const bytes = Buffer.allocUnsafe(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

/** Up to 126 characters. */
const literal = (text: string) => [text.length, ...Buffer.from(text)];

function splitMessages(bytes: Buffer) {
  const messages = [];
  for (let at = 0; at < bytes.length;)
    messages.push(
      bytes.subarray(at + MESSAGE_PREFIX_BYTES, (at += MESSAGE_PREFIX_BYTES + bytes.readUInt32BE(at + 1))),
    );
  return messages;
}

/** A request must fit one frame. Trailers are not read, so a failed call shows as one with no message. */
export async function openGrpc(port: number, metadata: Record<string, string> = {}) {
  const socket = await dial(`127.0.0.1:${port}`, 5000);
  const headers = Object.entries({
    ':method': 'POST',
    ':scheme': 'http',
    ':authority': `127.0.0.1:${port}`,
    'content-type': 'application/grpc',
    te: 'trailers',
    ...metadata,
  });
  const spelled = headers.flatMap(([name, value]) => [0x40, ...literal(name), ...literal(value)]);
  const indexed = headers.map((_, at) => 0x80 | (FIRST_DYNAMIC_INDEX + headers.length - 1 - at));
  const blocks = new Map<string, Buffer>();
  const calls = new Map<number, OpenCall>();
  const output: { bytes: Buffer; cost: number }[] = [];
  let [lastStream, sendWindow, receivedBytes, isFlushDue] = [-1, FIRST_WINDOW, 0, false];
  let isLeaving = false;
  let input: Buffer = Buffer.alloc(0);

  const flush = () => {
    isFlushDue = false;
    let count = 0;
    while (count < output.length && output[count]!.cost <= sendWindow) sendWindow -= output[count++]!.cost;
    if (count > 0) socket.write(Buffer.concat(output.splice(0, count).map(({ bytes }) => bytes)));
  };
  const flushSoon = () => (isFlushDue ||= Boolean(setImmediate(flush)));
  const leave = (lastServed: number) => {
    isLeaving = true;
    for (const [stream, { done }] of calls) if (stream > lastServed) done.resolve([]);
  };
  const receive = (call: OpenCall | undefined, payload: Buffer) => {
    call?.chunks.push(payload);
    if ((receivedBytes += payload.length) < WINDOW / 2) return;
    socket.write(frame(Frame.window, 0, 0, u32(receivedBytes)));
    receivedBytes = 0;
  };
  const take = (type: number, flags: number, stream: number, payload: Buffer) => {
    const call = calls.get(stream);
    if (type === Frame.data) receive(call, payload);
    if (type === Frame.reset) call?.done.resolve([]);
    else if (type === Frame.goAway) leave(payload.readUInt32BE());
    else if (type === Frame.window && stream === 0) sendWindow += (flushSoon(), payload.readUInt32BE());
    else if (type <= Frame.headers && flags & Flag.end) {
      calls.delete(stream);
      call?.done.resolve(splitMessages(Buffer.concat(call.chunks)));
    } else if ((type === Frame.settings || type === Frame.ping) && !(flags & Flag.ack))
      socket.write(frame(type, Flag.ack, 0, type === Frame.ping ? payload : Buffer.alloc(0)));
  };
  socket.on('data', (chunk: Buffer) => {
    input = input.length > 0 ? Buffer.concat([input, chunk]) : chunk;
    let at = 0;
    for (
      let end;
      at + 3 <= input.length && (end = at + FRAME_HEADER_BYTES + input.readUIntBE(at, 3)) <= input.length;
      at = end
    )
      take(
        input[at + 3]!,
        input[at + 4]!,
        input.readUInt32BE(at + 5),
        input.subarray(at + FRAME_HEADER_BYTES, end),
      );
    input = input.subarray(at);
  });
  socket.on('error', () => undefined);
  socket.on('close', () =>
    calls.forEach(({ done }) => done.reject(socket.errored ?? new Error('the connection closed'))),
  );
  socket.write(PREFACE);
  socket.write(
    frame(Frame.settings, 0, 0, Buffer.concat([Buffer.of(0, INITIAL_WINDOW_SETTING), u32(WINDOW)])),
  );
  socket.write(frame(Frame.window, 0, 0, u32(WINDOW)));

  return {
    /** Resolves to the responses. With `staysOpen` the request is the first of a stream. */
    call(path: string, request: Uint8Array, staysOpen = false) {
      if (isLeaving) return Promise.resolve([]);
      const block = (rest: number[]) => Buffer.from([PATH_INDEX, ...literal(path), ...rest]);
      const stream = (lastStream += 2);
      const head = stream === 1 ? block(spelled) : blocks.getOrInsertComputed(path, () => block(indexed));
      const data = Buffer.concat([Buffer.of(0), u32(request.length), request]);
      const done = Promise.withResolvers<Buffer[]>();
      calls.set(stream, { chunks: [], done });
      output.push(
        { bytes: frame(Frame.headers, Flag.endHeaders, stream, head), cost: 0 },
        { bytes: frame(Frame.data, staysOpen ? 0 : Flag.end, stream, data), cost: data.length },
      );
      flushSoon();
      return done.promise;
    },
    /** Whether a call that stays open has had a response. */
    hasHeard: () => calls.values().some(({ chunks }) => chunks.length > 0),
    isLeaving: () => isLeaving,
    close: () => void socket.destroy(),
  };
}
