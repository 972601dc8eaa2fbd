import { existsSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import protobuf from 'protobufjs8';
import { invalidParams, unsendableResult } from '../model/failures.ts';
import type { GrpcBinding } from '../model/messages.ts';
import { CallContext } from './context.ts';
import { FailureError } from './errors.ts';
import type { Implementation } from './implementation.ts';
import { ModuleError } from '../workers/describe-error.ts';
import { MAX_REQUEST_BYTES } from '../model/limits.ts';
import { GrpcStatus } from '../../grpc/status.ts';
import { createDecoder } from '../grpc/decoder.ts';
import { definitionsIn, pathOf } from '../grpc/definitions.ts';
import { createEncoder } from '../grpc/encoder.ts';
import { MisfitError } from '../grpc/misfit.ts';
import type { Reflection } from '../grpc/reflection.ts';
import { ExpandsTooFarError, messageIn } from '../../grpc/compression.ts';
import { encodeTextFrame } from '../../grpc/framing.ts';

const NOT_ITS_TYPE = unsendableResult('its result is not the message that the .proto declares');

const HEALTH_PROTO = packageFile('grpc-health-check/proto/health/v1/health.proto');
/** protobufjs has the other well-known files built in, and ships these as files. */
const SHIPPED_PROTO = /^google\/protobuf\/(api|descriptor|source_context|type)\.proto$/;
const REFLECTION_PATHS = ['v1', 'v1alpha'].map(
  (version) => `/grpc.reflection.${version}.ServerReflection/ServerReflectionInfo`,
);

interface Rpc extends Omit<GrpcBinding, 'method'> {
  readonly requestDeserialize: (bytes: Buffer) => unknown;
  readonly responseSerialize: (result: unknown) => Buffer;
}

export interface GrpcCodec extends Pick<GrpcBinding, 'requestStream' | 'responseStream'> {
  /** Both functions work on messages that have their gRPC prefix, as latin1 text. */
  decode(message: string): unknown;
  encode(value: unknown): string;
}

export interface Protos {
  readonly bindings: GrpcBinding[];
  readonly codecs: Map<string, GrpcCodec>;
  readonly builtIns: Map<string, Implementation>;
}

/** Binds each rpc to the method `package.Service.Rpc`, `Service.Rpc`, `Rpc` or `rpc`, whichever the module has first. */
export function loadProtos(
  paths: readonly string[],
  methods: ReadonlyMap<string, unknown>,
  files: Set<string>,
): Protos {
  const protos: Protos = { bindings: [], codecs: new Map(), builtIns: new Map() };
  const bind = (rpc: Rpc, method: string | undefined): void => {
    const { path, requestStream, responseStream } = rpc;
    const other = protos.bindings.find((it) => method && it.method === method);
    if (other && (other.requestStream !== requestStream || other.responseStream !== responseStream)) {
      const name = path.slice(1).replace('/', '.');
      throw new ModuleError(
        `the method ${method} would serve ${other.path} and ${path}, which stream differently; add a method named "${name}"`,
      );
    }
    protos.bindings.push({ path, method, requestStream, responseStream });
    protos.codecs.set(path, createCodec(rpc));
  };
  for (const service of definitionsIn(parse(paths, false, files))) {
    const fullName = service.fullName.slice(1);
    if (!(service instanceof protobuf.Service) || fullName.startsWith('grpc.health.')) continue;
    for (const rpc of service.methodsArray) {
      const { name } = rpc;
      const names = [
        `${fullName}.${name}`,
        `${service.name}.${name}`,
        name,
        name[0]!.toLowerCase() + name.slice(1),
      ];
      bind(
        toRpc(rpc),
        names.find((candidate) => methods.has(candidate)),
      );
    }
  }
  for (const { rpc, handler } of reflectionRpcs(parse(paths, true, files))) {
    const method = `rpc.${rpc.path}`;
    protos.builtIns.set(method, { handler });
    bind(rpc, method);
  }
  return protos;
}

/** Reflection's libraries take more time and memory than all the rest, so a worker loads them when it is first asked. */
function reflectionRpcs(root: protobuf.Root): (Implementation & { rpc: Rpc })[] {
  let reflection: Reflection | undefined;
  return REFLECTION_PATHS.map((path) => ({
    rpc: {
      path,
      requestStream: true,
      responseStream: true,
      requestDeserialize: (bytes) => reflection!.rpcAt(path).requestDeserialize(bytes),
      responseSerialize: (result) => reflection!.rpcAt(path).responseSerialize(result),
    },
    async handler(requests, context) {
      const { Reflection } = await import('../grpc/reflection.ts');
      reflection ??= new Reflection(root);
      return reflection.serve(path, requests as AsyncIterable<object>, CallContext.hiddenPaths(context));
    },
  }));
}

function toRpc(method: protobuf.Method): Rpc {
  return {
    path: pathOf(method),
    requestStream: method.requestStream === true,
    responseStream: method.responseStream === true,
    requestDeserialize: createDecoder(method.resolvedRequestType!),
    responseSerialize: createEncoder(method.resolvedResponseType!),
  };
}

/** Handlers see names in camel case, and reflection shows them as they were written. */
function parse(paths: readonly string[], keepCase: boolean, files: Set<string>): protobuf.Root {
  const root = new protobuf.Root();
  // An import is relative to the file that has it, to any file that the service names, or to a folder above one.
  root.resolvePath = (origin, target) => {
    if (SHIPPED_PROTO.test(target)) return packageFile(`protobufjs8/${target}`);
    const found = [origin, ...paths]
      .flatMap(foldersAbove)
      .map((folder) => resolve(folder, target))
      .find(existsSync);
    if (found && found !== HEALTH_PROTO) files.add(found);
    return found ?? target;
  };
  try {
    root.loadSync([...paths, HEALTH_PROTO], { keepCase }).resolveAll();
    return root;
  } catch (error) {
    throw new ModuleError(`${paths.join(', ')} cannot be read as protobuf: ${(error as Error).message}`);
  }
}

function packageFile(specifier: string): string {
  return fileURLToPath(import.meta.resolve(specifier));
}

function foldersAbove(path: string): string[] {
  const folder = dirname(path);
  return folder === path ? [] : [folder, ...foldersAbove(folder)];
}

const EXPANDS_TOO_FAR = {
  code: GrpcStatus.resourceExhausted,
  message: `a message may expand to at most ${MAX_REQUEST_BYTES} bytes`,
};

function createCodec({
  requestStream,
  responseStream,
  requestDeserialize,
  responseSerialize,
}: Rpc): GrpcCodec {
  return {
    requestStream,
    responseStream,
    decode(message) {
      try {
        return requestDeserialize(messageIn(Buffer.from(message, 'latin1'), MAX_REQUEST_BYTES));
      } catch (error) {
        if (error instanceof ExpandsTooFarError) throw new FailureError(EXPANDS_TOO_FAR);
        throw new FailureError(invalidParams(`the message cannot be decoded: ${(error as Error).message}`));
      }
    },
    encode(value) {
      try {
        return encodeTextFrame(responseSerialize(value));
      } catch (error) {
        if (!(error instanceof MisfitError)) throw new FailureError(NOT_ITS_TYPE, error);
        throw new FailureError(unsendableResult(`${error.path} ${error.message}`), error);
      }
    },
  };
}
