// Users import this module as `sluice-operator/testing`.
import type { AnyService, MethodName, Params, Result } from '../client/types.ts';
import { parseExact, stringifyExact } from '../control/exact-json.ts';
import { createMessageId } from '../rpc/model/publishing.ts';
import { define, readExports } from '../rpc/runner/load-service.ts';
import { loadTypeScript } from '../rpc/typescript/loader.ts';
import { SERVICE } from '../service/index.ts';
import { fetchLocally } from './local-routes.ts';
import { isAsyncIterable, streamLocally } from './local-streams.ts';
import { LocalWorker, toOrigin, unwrap } from './local-worker.ts';
import type {
  LogLine,
  RecordedPublication,
  TestCallOptions,
  TestMessageOptions,
  TestOptions,
} from './types.ts';

export { CallError } from '../client/errors.ts';
export type * from './types.ts';

type TestArguments<S, Name extends MethodName<S>> =
  undefined extends Params<S, Name>
    ? [params?: Params<S, Name>, options?: TestCallOptions]
    : [params: Params<S, Name>, options?: TestCallOptions];

let loadsTypeScript = false;

/**
 * Runs a service's start hook in this process. `service` is what `defineService` made, a whole imported module, or the
 * URL of a module, which is then loaded as a worker would load it.
 */
export async function startService<S extends object = AnyService>(
  service: S | URL,
  options: TestOptions = {},
): Promise<TestService<S>> {
  if (service instanceof URL && !loadsTypeScript) {
    loadsTypeScript = true;
    loadTypeScript(new Set());
  }
  const given = service instanceof URL ? ((await import(service.href)) as object) : service;
  const exports = SERVICE in Object(given) ? { default: given } : readExports({ ...given });
  const definition = await define(exports);
  if (definition.implementations.size === 0)
    throw new TypeError('startService takes what defineService returned, or a module that exports functions');
  const worker = new LocalWorker(definition, options);
  await definition.start?.(worker.hookContext);
  return new TestService(worker);
}

/** Calls a service's methods with its middleware, schemas and timeouts, but with no network, scheduler or broker. */
export class TestService<S = AnyService> {
  readonly #worker: LocalWorker;
  #stopped: Promise<unknown> | undefined;

  constructor(worker: LocalWorker) {
    this.#worker = worker;
  }

  /** These are the messages that the service has published, the oldest first. A test may empty the list. */
  get published(): RecordedPublication[] {
    return this.#worker.published;
  }

  get logs(): LogLine[] {
    return this.#worker.logs;
  }

  /** Calls a method as Sluice's client would. A `CallError` has what the handler threw as its `cause`. */
  async call<Name extends MethodName<S>>(
    method: Name,
    ...[params, options = {}]: TestArguments<S, Name>
  ): Promise<Result<S, Name>> {
    if (isAsyncIterable(params)) {
      const [result] = await Array.fromAsync(
        streamLocally(this.#worker, { method, params, yields: false }, options),
      );
      return result as Result<S, Name>;
    }
    const body = stringifyExact({ params }, { isReadExactly: true })!;
    const outcome = await this.#worker.run({ ...options, method, body, origin: toOrigin(options) });
    return parseExact(unwrap(outcome) || 'null') as Result<S, Name>;
  }

  /** Calls a method that streams its results. Leaving the loop early cancels the call. */
  stream<Name extends MethodName<S>>(
    method: Name,
    ...[params, options = {}]: TestArguments<S, Name>
  ): AsyncGenerator {
    return streamLocally(this.#worker, { method, params, yields: true }, options);
  }

  /** Gives a method one message, as `publish` would have sent it. It rejects if the message would come again. */
  async deliver(method: MethodName<S>, value: unknown, options: TestMessageOptions = {}): Promise<void> {
    const topic = this.#worker.definition.subscribes?.[method]?.topic ?? '';
    const message = { id: createMessageId(), topic, keys: [], properties: {}, attempt: 1, ...options };
    const body = Buffer.from(value instanceof Uint8Array ? value : (stringifyExact(value) ?? '')).toString(
      'latin1',
    );
    const origin = { ...toOrigin({ caller: { address: 'broker' } }), message };
    unwrap(await this.#worker.run({ method, body, origin }));
  }

  /** Sends a request to the service's routes, as in `fetch('/users/7')`. */
  fetch(input: string | URL | Request, init?: RequestInit): Promise<Response> {
    const target = input instanceof Request ? input : new URL(input, 'http://localhost');
    return fetchLocally(this.#worker, new Request(target, init));
  }

  /** Runs the service's stop hook, once. */
  async stop(): Promise<void> {
    const { definition, hookContext } = this.#worker;
    this.#worker.isStopped = true;
    await (this.#stopped ??= Promise.resolve(definition.stop?.(hookContext)));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }
}
