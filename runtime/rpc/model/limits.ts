const MIB = 1024 * 1024;

/** This limits an HTTP body, or a WebSocket or gRPC message. */
export const MAX_REQUEST_BYTES = 4 * MIB;
export const MAX_NESTING = 256;
/** This limits the objects, arrays and fields in one request. */
export const MAX_JSON_PARTS = 500_000;
export const MAX_METHODS = 1000;
export const LOAD_TIMEOUT_MS = 30_000;
export const MAX_BATCH_CALLS = 1000;
/** This limits the characters of JSON in one result, and in all the results of one batch. */
export const MAX_RESPONSE_LENGTH = 16 * MIB;

/** A WebSocket is not read while it has this much unanswered. That bounds what waits between threads. */
export const MAX_PENDING_CALLS = 32_768;
export const MAX_PENDING_BYTES = 128 * MIB;
/** A WebSocket is not read while it has unsent responses, and is closed if they reach this size. */
export const MAX_UNSENT_BYTES = 64 * MIB;
/** A connection is closed if responses wait for it and it takes none of them for this long. */
export const STALLED_READER_MS = 30_000;

/** This limits the streams of each gRPC connection. */
export const MAX_STREAMS = 4096;
/** A streaming method waits while this much of what it has sent is unwritten. */
export const STREAM_WINDOW_BYTES = 256 * 1024;

/** This timeout also applies to a TLS handshake, and to the preface of HTTP/2. */
export const HEADERS_TIMEOUT_MS = 10_000;
export const REQUEST_TIMEOUT_MS = 30_000;
/** Where bodies may be larger than `MAX_REQUEST_BYTES`, a request gets as long as Node's own server would give it. */
export const UPLOAD_TIMEOUT_MS = 300_000;
/**
 * A load balancer must close an idle connection first, or it may send a request as the server closes. Google's waits
 * longest, for 600 s.
 */
export const KEEP_ALIVE_TIMEOUT_MS = 620_000;
