import { hash } from 'node:crypto';
import { DISCOVERY_METHODS } from '../model/discovery.ts';
import { CallContext } from './context.ts';
import type { Implementation } from './implementation.ts';
import { toOpenApi } from './open-api.ts';
import { toOpenRpc } from './open-rpc.ts';

const VERSION_LENGTH = 12;

/** Returns the methods that describe a service. Each keeps its last document, so that asking often costs little. */
export function describeService(
  implementations: ReadonlyMap<string, Implementation>,
  memberName: string,
): Map<string, Implementation> {
  const title = memberName.replace(/^(.+)-rpc-.*/, '$1');
  const serve = (write: typeof toOpenApi): Implementation => {
    let last: { key: string; document: object } | undefined;
    return {
      handler(_, context) {
        const exposed = CallContext.exposed(context);
        const key = JSON.stringify(exposed);
        if (last?.key === key) return last.document;
        const known = exposed.filter(({ name }) => implementations.has(name));
        const body = write(known.map((it) => ({ ...it, ...implementations.get(it.name)! })));
        // A service states no version, so the document's is a digest that changes whenever the document does.
        const version = hash('sha256', JSON.stringify(body)).slice(0, VERSION_LENGTH);
        last = { key, document: { info: { title, version }, ...body } };
        return last.document;
      },
    };
  };
  return new Map([
    [DISCOVERY_METHODS.openRpc, serve(toOpenRpc)],
    [DISCOVERY_METHODS.openApi, serve(toOpenApi)],
  ]);
}
