import { fileURLToPath, pathToFileURL } from 'node:url';
import type { Logger } from 'pino';
import { SERVICE, type Service } from '../../service/index.ts';
import type { GrpcCodec, Protos } from './protos.ts';
import { MAX_METHODS } from '../model/limits.ts';
import type { Declaration, WorkerData } from '../model/messages.ts';
import { ModuleError } from '../workers/describe-error.ts';
import type { Definition } from './definition.ts';
import type { Implementation } from './implementation.ts';

const NO_PROTOS: Protos = { bindings: [], codecs: new Map(), builtIns: new Map() };
/** Tools keep reflection streams open, so the reflection methods have handlers of their own and a time limit. */
const BUILT_IN = { maxConcurrency: 64, timeoutMs: 60_000 };

type Exports = Record<string, unknown>;

export interface LoadedService extends Pick<Service, 'stop'> {
  readonly declaration: Declaration;
  readonly implementations: ReadonlyMap<string, Implementation>;
  /** The codecs are keyed by gRPC path. */
  readonly codecs: ReadonlyMap<string, GrpcCodec>;
}

/** Imports the module, checks what it declares and runs its start hook. The .proto files are added to `files`. */
export async function loadService(
  { modulePath, protoPaths }: WorkerData,
  log: Logger,
  files: Set<string>,
): Promise<LoadedService> {
  const moduleUrl = pathToFileURL(modulePath);
  const { CallQueue, ...exports } = readExports((await import(moduleUrl.href)) as Exports);
  const { methods, executors, implementations, protoFiles = [], start, stop } = await readDefinition(exports);
  if (implementations.size === 0)
    throw new ModuleError(
      'it exports no named function; write each method as `export function name(params) {}`',
    );
  if (implementations.size > MAX_METHODS) throw new ModuleError(`it has over ${MAX_METHODS} methods`);

  const protos = [...protoPaths, ...protoFiles.map((file) => fileURLToPath(new URL(file, moduleUrl)))];
  for (const path of protos) files.add(path);
  // The gRPC libraries take memory in each worker, so only services that use them load them.
  const { bindings, codecs, builtIns } =
    protos.length > 0 ? (await import('./protos.ts')).loadProtos(protos, implementations, files) : NO_PROTOS;
  await start?.({ log });
  return {
    declaration: {
      methods: { ...methods, ...Object.fromEntries(builtIns.keys().map((name) => [name, BUILT_IN])) },
      executors,
      grpc: bindings,
      queueSource: typeof CallQueue === 'function' ? String(CallQueue) : undefined,
    },
    implementations: new Map([...implementations, ...builtIns]),
    codecs,
    stop,
  };
}

/** Node finds only some of a CommonJS module's names, and takes all of `module.exports` for its default. */
function readExports({ 'module.exports': commonJs, ...exports }: Exports): Exports {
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

async function readDefinition({ default: given, ...named }: Exports): Promise<Definition> {
  // An ES module that re-exports the default of a compiled CommonJS module gets all that module's exports.
  const service = SERVICE in Object(given) ? given : (Object(given) as Exports).default;
  if (SERVICE in Object(service)) return (await import('./definition.ts')).checkDefinition(service);
  const functions = Object.entries(named).filter(([, value]) => typeof value === 'function');
  return {
    methods: Object.fromEntries(functions.map(([name]) => [name, {}])),
    executors: {},
    implementations: new Map(functions.map(([name, handler]) => [name, { handler } as Implementation])),
  };
}
