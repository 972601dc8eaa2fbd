// The numbers of HTTP/2, from RFC 9113.

export const PREFACE = Buffer.from('PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n');
/** A frame's head has its payload's length as a u24, its type, its flags, and its stream's id as a u31. */
export const HEAD_BYTES = 9;
/** Every peer takes a payload of this size, and this server neither sends nor allows a larger one. */
export const MAX_PAYLOAD_BYTES = 16_384;
/** What flow control lets a peer send until it is told of another window. */
export const DEFAULT_WINDOW_BYTES = 65_535;
/** The largest stream id, and the largest window. */
export const MAX_U31 = 2 ** 31 - 1;

export const FrameType = {
  data: 0,
  headers: 1,
  priority: 2,
  reset: 3,
  settings: 4,
  pushPromise: 5,
  ping: 6,
  goAway: 7,
  windowUpdate: 8,
  continuation: 9,
} as const;

export const Flag = { endStream: 1, ack: 1, endHeaders: 4, padded: 8, priority: 0x20 } as const;

export const Setting = {
  headerTableSize: 1,
  enablePush: 2,
  maxConcurrentStreams: 3,
  initialWindowSize: 4,
  maxFrameSize: 5,
  maxHeaderListSize: 6,
} as const;
/** A setting has a u16 id and a u32 value. */
export const SETTING_BYTES = 6;

export const ErrorCode = {
  none: 0,
  protocol: 1,
  flowControl: 3,
  streamClosed: 5,
  frameSize: 6,
  refusedStream: 7,
  cancel: 8,
  compression: 9,
  enhanceYourCalm: 11,
} as const;

/** A client has broken the protocol in a way that ends its connection. It is told the code and the message. */
export class ConnectionError extends Error {
  override readonly name = 'ConnectionError';
  readonly code: number;

  constructor(code: number, message: string) {
    super(message);
    this.code = code;
  }
}

/** Makes the payload of a frame that has only u32 numbers. */
export function encodeNumbers(...numbers: number[]): Buffer {
  const payload = Buffer.allocUnsafe(4 * numbers.length);
  numbers.forEach((number, at) => payload.writeUInt32BE(number, 4 * at));
  return payload;
}
