import type { Handler, MethodDescription, Middleware, Schema } from '../../service/index.ts';

/** This is the code of one method, and the schema that checks its params. */
export interface Implementation extends MethodDescription {
  readonly handler: Handler<unknown, unknown>;
  readonly input?: Schema;
  /** These run around each call. A method with none has no list. */
  readonly middleware?: readonly Middleware[] | undefined;
}
