import type { Outcome } from '../model/failures.ts';
import type { RequestText } from '../model/http-text.ts';
import type { CallSource } from '../model/messages.ts';
import type { HttpIo } from '../web/http-io.ts';

export interface ApplicationCall {
  readonly origin: CallSource;
  readonly io: HttpIo;
  /** A call has a span while the worker traces. */
  readonly span: object | undefined;
  readonly context: { readonly request: Request; readonly signal: AbortSignal };
}

/** An application answers whole HTTP requests, where a service has methods. */
export type Application = (request: RequestText, call: ApplicationCall) => Promise<Outcome>;
