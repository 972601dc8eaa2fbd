import { z } from 'zod';
import { Duration, parseDurationMs } from '../../control/duration.ts';
import { methodFields, NamedExecutorSettings } from '../../control/settings.ts';
import { ONE_FILTER, Subscribe } from '../../control/subscribe.ts';
import type { Middleware, Schema, Service as ServiceDefinition } from '../../service/index.ts';
import type { Declaration } from '../model/messages.ts';
import { ModuleError } from '../workers/describe-error.ts';
import type { Implementation } from './implementation.ts';

/** This is what a module defines, whether by `defineService` or by exporting functions. */
export interface Definition
  extends
    Pick<ServiceDefinition, 'start' | 'stop' | 'protoFiles'>,
    Pick<Declaration, 'methods' | 'executors' | 'subscribes'> {
  readonly implementations: ReadonlyMap<string, Implementation>;
}

const Callable = z.custom<() => unknown>((value) => typeof value === 'function', 'it must be a function');

const MiddlewareList = z
  .array(z.custom<Middleware>((value) => typeof value === 'function', 'it must be a function'))
  .default([]);
const StandardSchema = z.custom<Schema>((value) => '~standard' in Object(value), 'it must be a zod schema');

const Method = z.preprocess(
  (value) => (typeof value === 'function' ? { handler: value } : value),
  z.strictObject({
    ...methodFields,
    timeout: Duration.transform(parseDurationMs)
      .pipe(z.number().min(1, 'it must be at least 1ms'))
      .optional(),
    input: StandardSchema.optional(),
    output: StandardSchema.optional(),
    description: z.string().optional(),
    subscribe: Subscribe.refine(ONE_FILTER.holds, ONE_FILTER.message).optional(),
    skip: MiddlewareList,
    handler: Callable,
  }),
);

const Service = z.strictObject({
  middleware: MiddlewareList,
  methods: z.record(
    z.string().regex(/^(?!rpc\.).{1,200}$/, 'a name has 1 to 200 characters, and does not begin "rpc."'),
    Method,
  ),
  executors: NamedExecutorSettings.default({}),
  protoFiles: z.array(z.union([z.string(), z.instanceof(URL)])).optional(),
  start: Callable.optional(),
  stop: Callable.optional(),
});

/** Checks the argument of `defineService`, which plain JavaScript can get wrong in any way. */
export function checkDefinition(given: unknown): Definition {
  const { data, error } = Service.safeParse(given);
  if (error) {
    const faults = error.issues.map(
      ({ path, message }) => `${z.core.toDotPath(path) || 'its argument'}: ${message}`,
    );
    throw new ModuleError(`defineService: ${faults.join('; ')}`);
  }
  const implementations = new Map<string, Implementation>();
  const subscribes: [string, Subscribe][] = [];
  const methods = Object.entries(data.methods).map(([name, method]) => {
    const { handler, input, output, description, skip, timeout, subscribe, ...options } = method;
    if (subscribe) subscribes.push([name, subscribe]);
    if (!skip.every((it) => data.middleware.includes(it)))
      throw new ModuleError(`defineService: methods.${name}.skip: it may list only the service's middleware`);
    const kept = data.middleware.filter((it) => !skip.includes(it));
    const middleware = kept.length > 0 ? kept : undefined;
    implementations.set(name, { handler, input, output, description, middleware });
    return [name, { ...options, timeoutMs: timeout }] as const;
  });
  return {
    ...data,
    methods: Object.fromEntries(methods),
    subscribes: Object.fromEntries(subscribes),
    implementations,
  };
}
