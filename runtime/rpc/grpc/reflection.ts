import { EventEmitter } from 'node:events';
import type { MethodDefinition, PackageDefinition, ServiceDefinition } from '@grpc/proto-loader';
import { ReflectionService } from '@grpc/reflection';
import type { Root } from 'protobufjs8';
import { describeFiles } from './descriptors.ts';

interface Version {
  readonly rpc: MethodDefinition<unknown, unknown>;
  readonly handlers: { ServerReflectionInfo(stream: object): void };
}

/** Serves both versions of gRPC reflection, each of which is known by the path of its one rpc. */
export class Reflection {
  readonly #root: Root;
  #hidden = '';
  #versions: Map<string, Version>;

  constructor(root: Root) {
    this.#root = root;
    this.#versions = createVersions(root, []);
  }

  rpcAt(path: string): Version['rpc'] {
    return this.#versions.get(path)!.rpc;
  }

  serve(path: string, requests: AsyncIterable<object>, hiddenPaths: readonly string[]): AsyncGenerator {
    // The manifest can hide an rpc at any time, so the descriptors are made again when the list changes.
    if (hiddenPaths.join() !== this.#hidden) {
      this.#versions = createVersions(this.#root, hiddenPaths);
      this.#hidden = hiddenPaths.join();
    }
    return answer(requests, this.#versions.get(path)!);
  }
}

function createVersions(root: Root, hiddenPaths: readonly string[]): Map<string, Version> {
  const versions = new Map<string, Version>();
  const addService = (service: ServiceDefinition, handlers: Version['handlers']): void => {
    const rpc = service.ServerReflectionInfo as Version['rpc'];
    versions.set(rpc.path, { rpc, handlers });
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
