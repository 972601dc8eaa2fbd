// The methods of RocketMQ 5's gRPC API, from the descriptor that the build writes beside this file.
import { readFileSync } from 'node:fs';
import protobuf, { type Type } from 'protobufjs';
import { PREFIX_BYTES, writePrefix } from '../grpc/framing.ts';

const SERVICE_NAME = 'apache.rocketmq.v2.MessagingService';
const AS_OBJECT = { longs: Number, enums: String, arrays: true, objects: true };
/** Decoding makes objects for each field, and 4 MiB can hold two million fields, which would take seconds. */
const MAX_REQUEST_FIELDS = 65_536;
/** A field has at most this many tags and lengths, counting those of the key and the value in a map's entry. */
const NUMBERS_OF_A_FIELD = 6;

export interface ApiMethod {
  readonly path: string;
  requestSerialize(this: void, request: object): Buffer;
  /** Throws for a request that is malformed, or has too many fields. */
  requestDeserialize(this: void, bytes: Buffer): object;
  /** Gives each response as a gRPC frame, and all in one buffer. */
  encodeResponses(this: void, responses: readonly object[]): Buffer;
  responseDeserialize(this: void, bytes: Buffer): ReturnType<Type['toObject']>;
}

/** The library reads every tag and every length with `uint32`. */
class BoundedReader extends protobuf.BufferReader {
  #numbersLeft = MAX_REQUEST_FIELDS * NUMBERS_OF_A_FIELD;

  override uint32(): number {
    if (this.#numbersLeft-- === 0) throw new RangeError(`it has more than ${MAX_REQUEST_FIELDS} fields`);
    return super.uint32();
  }
}

const descriptor = JSON.parse(readFileSync(new URL('descriptor.json', import.meta.url), 'utf8')) as object;
const service = protobuf.Root.fromJSON(descriptor).lookupService(SERVICE_NAME);
const METHODS = new Map(
  service.methodsArray.map((method) => {
    method.resolve();
    return [method.name, describe(method.name, method.resolvedRequestType!, method.resolvedResponseType!)];
  }),
);

export function methodNamed(name: string): ApiMethod {
  return METHODS.get(name)!;
}

function describe(name: string, request: Type, response: Type): ApiMethod {
  return {
    path: `/${SERVICE_NAME}/${name}`,
    requestSerialize: (value) => request.encode(request.fromObject(value)).finish() as Buffer,
    requestDeserialize: (bytes) =>
      request.toObject(
        request.decode(bytes.length > MAX_REQUEST_FIELDS ? new BoundedReader(bytes) : bytes),
        AS_OBJECT,
      ),
    encodeResponses: (values) => encodeFramed(response, values),
    responseDeserialize: (bytes) => response.toObject(response.decode(bytes), AS_OBJECT),
  };
}

/** The messages are written straight into their frames, so a body is copied once. */
function encodeFramed(type: Type, values: readonly object[]): Buffer {
  const writer = protobuf.Writer.create();
  // Five bytes are left for each prefix, since a length is known only afterwards.
  const ends = values.map((value) => type.encode(type.fromObject(value), writer.bool(false).fixed32(0)).len);
  const frames = writer.finish() as Buffer;
  let start = 0;
  for (const end of ends) {
    writePrefix(frames, start, end - start - PREFIX_BYTES);
    start = end;
  }
  return frames;
}
