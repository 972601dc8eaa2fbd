import { EventEmitter } from 'node:events';
import type { MethodDefinition, PackageDefinition, ServiceDefinition } from '@grpc/proto-loader';
import { ReflectionService } from '@grpc/reflection';
import type { Root } from 'protobufjs8';
import { describeFiles } from './descriptors.ts';

export interface Reflection {
  readonly rpc: MethodDefinition<unknown, unknown>;
  readonly serve: (requests: AsyncIterable<object>, hiddenPaths: readonly string[]) => AsyncGenerator;
}

interface Version {
  readonly rpc: Reflection['rpc'];
  readonly handlers: { ServerReflectionInfo(stream: object): void };
}

/** Both versions of the service. */
export function createReflection(root: Root): Reflection[] {
  // The manifest can hide an rpc at any time, so the descriptors are made again when the list changes.
  let latest = { hidden: '', versions: createVersions(root, []) };
  return latest.versions.map(({ rpc }, index) => ({
    rpc,
    serve(requests, hiddenPaths) {
      const hidden = hiddenPaths.join();
      if (hidden !== latest.hidden) latest = { hidden, versions: createVersions(root, hiddenPaths) };
      return answer(requests, latest.versions[index]!);
    },
  }));
}

function createVersions(root: Root, hiddenPaths: readonly string[]): Version[] {
  const versions: Version[] = [];
  const addService = (service: ServiceDefinition, handlers: Version['handlers']): void => {
    versions.push({ rpc: service.ServerReflectionInfo as Reflection['rpc'], handlers });
  };
  const files = {
    all: { fileDescriptorProtos: describeFiles(root, hiddenPaths) },
  } as unknown as PackageDefinition;
  new ReflectionService(files).addToServer({ addService } as never);
  return versions;
}

/** The library serves a stream of @grpc/grpc-js and answers each request at once, so an emitter can stand in. */
async function* answer(requests: AsyncIterable<object>, { handlers }: Version): AsyncGenerator {
  const answers: unknown[] = [];
  const stream = Object.assign(new EventEmitter(), { write: (response: unknown) => answers.push(response) });
  handlers.ServerReflectionInfo(stream);
  for await (const request of requests) {
    stream.emit('data', request);
    yield* answers.splice(0);
  }
}
