/** The server looks for what is overdue this often, and counts time in these sweeps, so its own stalls cost no client. */
export const SWEEP_MS = 500;
/** For a request to arrive, and for a client to read some of what waits for it. */
export const PATIENCE_MS = 30_000;
/** A message this small fits one HTTP/2 frame and any client's window, so it never has to wait. */
export const SMALL_BYTES = 16 * 1024;
/** What HTTP/2's flow control lets a client send to a stream that is not being read, unless the server allows more. */
export const DEFAULT_WINDOW_BYTES = 65_535;

/** What differs between one service's server and another's. */
export interface GrpcLimits {
  readonly maxMessageBytes: number;
  /** For each connection. */
  readonly maxStreams: number;
  /** A stream's window, where there is memory for it. */
  readonly maxWindowBytes: number;
  /** The large requests that a thread reads at one time. Others wait for their turn. */
  readonly requestBytes: number;
  /** Whether a request stays in this thread's memory until it is answered, or only until its method is given it. */
  readonly keepsRequests: boolean;
  /** The values of grpc-encoding that it takes. */
  readonly encodings: readonly string[];
  /** How long a new connection may say nothing. */
  readonly prefaceMs: number;
  /** How long a connection may have no call. */
  readonly idleMs: number;
  /** Node reads up to 2 MiB of a socket in one turn and cannot be paused, so a flood of tiny frames has to be cut off. */
  readonly maxFramesInTurn: number;
  /** How long a GOAWAY may wait for a moment when it crosses no call. 0 is for clients that send such calls again. */
  readonly maxGoAwayDelayMs: number;
}
