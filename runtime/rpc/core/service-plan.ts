import {
  executorOf,
  executorsOfCaps,
  isDefaultExecutor,
  isReservedExecutor,
  type NamedExecutors,
  planExecutors,
} from '../../control/executors.ts';
import type { MethodSettings, RpcSettings, Subscription, Visibility } from '../../control/settings.ts';
import { toSubscription } from '../../control/subscribe.ts';
import type { CallClass } from '../../scheduler/call.ts';
import { candidatesFor } from '../../scheduler/routes.ts';
import { Routes } from '../front/routes.ts';
import { MAX_REQUEST_BYTES } from '../model/limits.ts';
import type { Catalog, CatalogRoute, Declaration } from '../model/messages.ts';
import { declareRoutes, findRouteFault } from './application-plan.ts';
import { type DedicatedPools, SHARED_POOL } from '../workers/revision.ts';

const PRIORITY_POOL = 'priority';

export interface Method extends CallClass {
  readonly timeoutMs: number | undefined;
  readonly idempotent: boolean;
  readonly isExclusive: boolean;
  readonly isStreaming: boolean;
  /** This is true if the method's request is a stream, so that its caller decides how long a call takes. */
  readonly readsStream: boolean;
  readonly visibility: Visibility;
}

export interface ServicePlan {
  readonly methods: ReadonlyMap<string, Method>;
  readonly executors: NamedExecutors;

  readonly poolOfMethod: ReadonlyMap<string, string>;
  readonly poolOfExecutor: ReadonlyMap<string, string>;
  readonly dedicatedPools: DedicatedPools;
  readonly routes: Catalog['routes'];
  readonly subscriptions: readonly Subscription[];
  /** These gRPC paths belong to methods that are not public. */
  readonly hiddenPaths: readonly string[];
  /** Each fault names something that was declared and cannot be honoured. Everything else is served. */
  readonly faults: readonly string[];
}

export interface Circumstances {
  readonly clusterName?: string;
  readonly learnedRoutes?: readonly string[];
  /** A debugger attaches to one worker, and may hold a call for any time. */
  readonly isDebugged?: boolean;
}

/** Joins what the module declares with the manifest, whose fields win. An application's methods are its routes. */
export function planService(
  declaration: Declaration,
  settings: RpcSettings,
  { clusterName = '', learnedRoutes = [], isDebugged = false }: Circumstances = {},
): ServicePlan {
  const { isApplication } = declaration;
  const declared = isApplication ? declareRoutes(settings.methods, learnedRoutes) : declaration.methods;
  const overrides = new Map(Object.entries(settings.methods));
  const subscribed = new Map(
    [
      ...Object.entries(declaration.subscribes ?? {}).map(([name, it]) =>
        toSubscription(clusterName, name, it),
      ),
      ...(settings.subscriptions ?? []),
    ].map((subscription) => [subscription.method, subscription]),
  );
  const options = Object.entries(declared).map(([name, own]) => {
    const given = { ...own, ...overrides.get(name), ...(isDebugged && { timeoutMs: undefined }) };
    const visibility = isApplication ? 'Public' : visibilityOf(given, subscribed.has(name));
    return [name, { ...given, visibility }] as const;
  });
  const executors = { ...declaration.executors, ...executorsOfCaps(Object.fromEntries(options)) };
  const handlers = new Map(
    planExecutors(settings.scheduler, 1, executors).map((plan) => [plan.name, plan.handlers]),
  );
  const rpcs = Map.groupBy(declaration.grpc, ({ method }) => method);
  const methods = options.map(([name, given]) => toMethod(name, given, rpcs.get(name) ?? []));
  const routes = options.flatMap(([method, given]) =>
    given.route && given.visibility !== 'Private' ? [toRoute(method, given, isApplication)] : [],
  );
  const hidden = new Set(methods.filter((it) => it.visibility !== 'Public').map(({ name }) => name));
  const known = new Set(Object.keys({ ...executors, ...settings.scheduler.executors }));
  return {
    methods: new Map(methods.map((method) => [method.name, method])),
    executors,
    ...planPools(isDebugged ? [] : methods, handlers),
    routes,
    subscriptions: [...subscribed.values()],
    hiddenPaths: declaration.grpc.filter(({ method = '' }) => hidden.has(method)).map(({ path }) => path),
    faults: [
      ...overrides.entries().flatMap(([name, given]) => {
        if (isApplication) return findRouteFault(name, given, subscribed.has(name));
        return Object.hasOwn(declared, name) ? [] : [`spec.methods.${name}: the module has no such method`];
      }),
      ...options.flatMap(([name, given]) => findMethodFault(name, given, known) ?? []),
      ...methods
        .filter(({ name, isStreaming }) => isStreaming && subscribed.has(name))
        .map(({ name }) => `the method ${name} streams, so it cannot subscribe`),
      ...Object.keys((!settings.broker && declaration.subscribes) || {}).map(
        (name) => `the method ${name} subscribes, so give spec.broker.name`,
      ),
      ...new Routes({ routes, isApplication }).faults,
    ],
  };
}

function toRoute(method: string, given: MethodSettings, isApplication = false): CatalogRoute {
  const { route, raw, anonymous, maxBodyBytes = isApplication ? undefined : MAX_REQUEST_BYTES } = given;
  return { route: route!, method, isRaw: raw, isAnonymous: anonymous, maxBodyBytes };
}

/** A subscribed method trusts its topic, so clients reach it only in the ways that it asks for. */
function visibilityOf({ visibility, route }: MethodSettings, isSubscribed: boolean): Visibility {
  if (visibility) return visibility;
  if (!isSubscribed) return 'Public';
  return route ? 'RouteOnly' : 'Private';
}

function toMethod(
  name: string,
  given: MethodSettings & Pick<Method, 'visibility'>,
  rpcs: Declaration['grpc'],
): Method {
  const readsStream = rpcs.some((it) => it.requestStream);
  const isStreaming = readsStream || rpcs.some((it) => it.responseStream);
  const { access = 'Read', priority = 'Normal', timeoutMs, idempotent = false, exclusive = false } = given;
  const executor = executorOf(name, given);
  // A stream is never idempotent, because what it has read or sent cannot be taken back.
  return {
    name,
    access,
    priority,
    executor,
    timeoutMs,
    idempotent: idempotent && !isStreaming,
    isExclusive: exclusive,
    isStreaming,
    readsStream,
    visibility: given.visibility,
  };
}

function findMethodFault(
  name: string,
  given: MethodSettings,
  executors: ReadonlySet<string>,
): string | undefined {
  const { executor, visibility, route } = given;
  if (visibility === 'RouteOnly' && !route)
    return `the method ${name} is RouteOnly and has no route; give it one, or make it Private`;
  const needsRoute = (['raw', 'anonymous', 'maxBodyBytes'] as const).find((field) => given[field]);
  if (needsRoute && !route) return `the method ${name} has ${needsRoute} and no route; give it one`;
  if (executor === undefined) return undefined;
  if (executorOf(name, given) !== executor)
    return `the method ${name} has an executor of its own by maxConcurrency or exclusive, so it cannot also name one`;
  if (executors.has(executor) || isReservedExecutor(executor)) return undefined;
  return `the method ${name} names the executor "${executor}", which neither the service nor spec.scheduler.executors has`;
}

/** An executor has one pool, so that its calls can wait in order for that pool's workers. */
function planPools(
  methods: readonly Method[],
  handlers: ReadonlyMap<string, number>,
): Pick<ServicePlan, 'dedicatedPools' | 'poolOfMethod' | 'poolOfExecutor'> {
  const dedicatedPools = new Map<string, { workers: number; isExclusive: boolean }>();
  const poolOfMethod = new Map<string, string>();
  const poolOfExecutor = new Map<string, string>();
  const byExecutor = Map.groupBy(
    methods,
    (method) => candidatesFor(method).find((name) => handlers.has(name)) ?? 'default',
  );
  for (const [executor, served] of byExecutor) {
    const { name, isExclusive, executor: own } = served[0]!;
    let poolName = SHARED_POOL;
    if (isExclusive && executor === own) {
      dedicatedPools.set((poolName = `method ${name}`), { workers: handlers.get(executor)!, isExclusive });
    } else if (!isDefaultExecutor(executor) && served.every(({ priority }) => priority !== 'Normal')) {
      dedicatedPools.set((poolName = PRIORITY_POOL), { workers: 1, isExclusive: false });
    }
    poolOfExecutor.set(executor, poolName);
    for (const method of served) poolOfMethod.set(method.name, poolName);
  }
  return { dedicatedPools, poolOfMethod, poolOfExecutor };
}
