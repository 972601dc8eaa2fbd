import type { Handler, Schema } from '../../service/index.ts';

/** The code of one method, and the schema that checks its params. */
export interface Implementation {
  readonly handler: Handler<unknown, unknown>;
  readonly input?: Schema;
}
