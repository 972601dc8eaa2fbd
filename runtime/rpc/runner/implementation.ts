import type { Handler, Schema } from '../../service/index.ts';

/** This is the code of one method, and the schema that checks its params. */
export interface Implementation {
  readonly handler: Handler<unknown, unknown>;
  readonly input?: Schema;
}
