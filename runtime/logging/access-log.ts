import { type Logger, pino } from 'pino';
import { writeOut } from './standard-output.ts';

/** A pipe keeps a write of up to this many bytes apart from those of other threads. */
const ATOMIC_WRITE_BYTES = 4096;
const MAX_PATH_LENGTH = 512;

export interface Access {
  /** This is an HTTP status, whatever the call's protocol. */
  readonly status: number;
  readonly address: string;
  readonly protocol: 'http' | 'json-rpc' | 'grpc' | 'message';
  readonly method?: string | undefined;
  readonly verb?: string | undefined;
  readonly url?: string | undefined;
  /** This is the code of the call's error. */
  readonly code?: number | undefined;
  readonly durationMs?: number | undefined;
  readonly queueMs?: number | undefined;
  /** This is the name of the caller's token. */
  readonly caller?: string | undefined;
  readonly traceId?: string | undefined;
  readonly messageId?: string | undefined;
}

/** Writes a line for each call. The lines of one event-loop turn share their writes. */
export class AccessLog {
  readonly #log: Logger;
  #unwritten = '';

  /** The lines have the same `member` and `thread` as those of `log`. */
  constructor(log: Logger) {
    this.#log = pino({ base: { ...log.bindings(), name: 'access' } }, { write: (line) => this.#add(line) });
  }

  write({ url, ...fields }: Access): void {
    // A query may hold secrets.
    this.#log.info({ ...fields, path: url?.slice(0, MAX_PATH_LENGTH).split('?', 1)[0] });
  }

  #add(line: string): void {
    if (this.#unwritten === '') setImmediate(this.#flush);
    else if (this.#unwritten.length + line.length > ATOMIC_WRITE_BYTES) this.#flush();
    this.#unwritten += line;
  }

  readonly #flush = (): void => {
    writeOut(this.#unwritten);
    this.#unwritten = '';
  };
}
