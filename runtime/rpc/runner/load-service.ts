import { fileURLToPath, pathToFileURL } from 'node:url';
import { type HookContext, SERVICE, type Service } from '../../service/index.ts';
import type { Application } from '../application/application.ts';
import { findExported } from '../application/exported.ts';
import { ListenTakeover } from '../application/listen.ts';
import { loadApplication } from '../application/load-application.ts';
import { mayListen, runAsMain } from '../application/script.ts';
import type { GrpcCodec, Protos } from './protos.ts';
import { MAX_METHODS } from '../model/limits.ts';
import type { Declaration, WorkerData } from '../model/messages.ts';
import { ModuleError } from '../workers/describe-error.ts';
import type { Definition } from './definition.ts';
import { describeService } from './discovery.ts';
import type { Implementation } from './implementation.ts';

const NO_PROTOS: Protos = { bindings: [], codecs: new Map(), builtIns: new Map() };
/** Tools keep reflection streams open, so the reflection methods have handlers of their own and a time limit. */
const BUILT_IN = { maxConcurrency: 64, timeoutMs: 60_000 };
const DISCOVERY = { visibility: 'Private' } as const;

type Exports = Record<string, unknown>;

export interface LoadedService extends Pick<Service, 'stop'> {
  readonly declaration: Declaration;
  readonly application?: Application;
  readonly implementations: ReadonlyMap<string, Implementation>;
  /** The codecs are keyed by gRPC path. */
  readonly codecs: ReadonlyMap<string, GrpcCodec>;
}

/** Imports the module, checks what it declares and runs its start hook. The .proto files are added to `files`. */
export async function loadService(
  { modulePath, protoPaths, memberName }: WorkerData,
  hookContext: HookContext,
  files: Set<string>,
): Promise<LoadedService> {
  const moduleUrl = pathToFileURL(modulePath);
  const takeover = new ListenTakeover();
  const isScript = mayListen(modulePath);
  if (isScript) runAsMain(modulePath);
  const namespace = (await import(moduleUrl.href)) as Exports;
  const { CallQueue, ...exports } = readExports(namespace);
  const queueSource = typeof CallQueue === 'function' ? String(CallQueue) : undefined;
  const service = findService(exports.default);
  const definition = await define(exports);
  const { methods, executors, subscribes, implementations, protoFiles = [], start, stop } = definition;
  const application =
    !service &&
    (await loadApplication(takeover, {
      exported: findExported(namespace.default, exports),
      hasMethods: implementations.size > 0,
      mayListen: isScript,
    }));
  if (application) {
    const declaration = { isApplication: true, methods: {}, executors: {}, grpc: [], queueSource };
    return { declaration, application, implementations: new Map(), codecs: new Map() };
  }
  takeover.giveBack();
  if (implementations.size === 0) throw new ModuleError('its service has no methods');
  if (implementations.size > MAX_METHODS) throw new ModuleError(`it has over ${MAX_METHODS} methods`);

  const protos = [...protoPaths, ...protoFiles.map((file) => fileURLToPath(new URL(file, moduleUrl)))];
  for (const path of protos) files.add(path);
  // The gRPC libraries take memory in each worker, so only services that use them load them.
  const { bindings, codecs, builtIns } =
    protos.length > 0 ? (await import('./protos.ts')).loadProtos(protos, implementations, files) : NO_PROTOS;
  const discovery = describeService(implementations, memberName);
  await start?.(hookContext);
  return {
    declaration: {
      methods: {
        ...methods,
        ...Object.fromEntries(builtIns.keys().map((name) => [name, BUILT_IN])),
        ...Object.fromEntries(discovery.keys().map((name) => [name, DISCOVERY])),
      },
      executors,
      subscribes,
      grpc: bindings,
      queueSource,
    },
    implementations: new Map([...implementations, ...builtIns, ...discovery]),
    codecs,
    stop,
  };
}

/** Reads the service that a module exports by default, or else takes its functions for methods. */
export async function define(exports: Exports): Promise<Definition> {
  const service = findService(exports.default);
  return service ? (await import('./definition.ts')).checkDefinition(service) : defineFunctions(exports);
}

/** Node finds only some of a CommonJS module's names, and takes all of `module.exports` for its default. */
export function readExports({ 'module.exports': commonJs, ...exports }: Exports): Exports {
  if (typeof commonJs !== 'object' && typeof commonJs !== 'function') return exports;
  const { CallQueue = exports.CallQueue, ...fields } = { ...commonJs } as Exports;
  if (SERVICE in fields) {
    // Some modules also set `module.exports.default`, for importers of both kinds.
    const { default: _same, ...service } = fields;
    return { CallQueue, default: service };
  }
  // A CommonJS module's functions may call each other through `this`, so they are bound to it.
  const bound = Object.entries(fields).map(
    ([name, value]) =>
      [name, typeof value === 'function' ? (value.bind(commonJs) as unknown) : value] as const,
  );
  return { ...exports, ...Object.fromEntries(bound), CallQueue };
}

function findService(given: unknown): unknown {
  // An ES module that re-exports the default of a compiled CommonJS module gets all that module's exports.
  return [given, (Object(given) as Exports).default].find((it) => SERVICE in Object(it));
}

function defineFunctions({ default: _given, ...named }: Exports): Definition {
  const functions = Object.entries(named).filter(([, value]) => typeof value === 'function');
  return {
    methods: Object.fromEntries(functions.map(([name]) => [name, {}])),
    executors: {},
    implementations: new Map(functions.map(([name, handler]) => [name, { handler } as Implementation])),
  };
}
