// Nearly all that a link carries is sends and their answers. As lists they take much less time to write and read than
// as objects, whose field names would be spelled out each time.
import { checkBundle } from '../model/bundle-check.ts';
import { result } from '../model/messages.ts';
import type { CallRequest, Request } from '../model/messages.ts';
import type { LinkReply } from '../model/peers.ts';
import type { SendBundle, Stored } from '../model/send-bundle.ts';

/** With this type, a field that is added to the model and not to its list does not compile. */
type EveryField<Value> = { [Field in keyof Required<Value>]: Value[Field] };

/** Turns one direction's messages into what is written as MessagePack, and back. */
export interface LinkCodec<Value> {
  readonly pack: (message: Value) => unknown;
  readonly unpack: (packed: unknown) => Value;
}

export const REQUESTS: LinkCodec<Request> = {
  pack: (request) =>
    request.type === 'call' && request.operation.type === 'send'
      ? packSend(request, request.operation)
      : request,
  unpack: (packed) => (Array.isArray(packed) ? unpackSend(packed as PackedSend) : (packed as Request)),
};

export const REPLIES: LinkCodec<LinkReply> = {
  pack: (reply) =>
    reply.type === 'answer' && reply.answer.type === 'result' && isWhollyStored(reply.answer.value)
      ? packStored(reply.connection, reply.ticket, reply.answer.value)
      : reply,
  unpack: (packed) => (Array.isArray(packed) ? unpackStored(packed as PackedStored) : (packed as LinkReply)),
};

/** MessagePack has no `undefined`, so a field that is left out is `null` here. */
type PackedSend = [
  connection: number,
  ticket: number,
  bytes: number,
  user: string,
  deadlineMs: number | null,
  outlivesConnection: boolean | null,
  shard: string | null,
  topic: string,
  createQueues: number,
  maxRetries: number | null,
  takesChecks: boolean | null,
  records: Uint8Array,
  queueIds: readonly number[],
  messageCounts: readonly number[],
];
type PackedStored = [
  connection: number,
  ticket: number,
  queueIds: readonly number[],
  queueOffsets: readonly number[],
  logOffsets: readonly number[],
];

function packSend(call: CallRequest, send: SendBundle): PackedSend {
  return [
    call.connection,
    call.ticket,
    call.bytes,
    call.user,
    call.deadlineMs ?? null,
    call.outlivesConnection ?? null,
    call.shard ?? null,
    send.topic,
    send.createQueues,
    send.maxRetries ?? null,
    send.takesChecks ?? null,
    send.records,
    send.queueIds,
    send.messageCounts,
  ];
}

function unpackSend(packed: PackedSend): EveryField<CallRequest> {
  const operation: EveryField<SendBundle> = {
    type: 'send',
    topic: packed[7],
    createQueues: packed[8],
    maxRetries: packed[9] ?? undefined,
    takesChecks: packed[10] ?? undefined,
    records: packed[11],
    queueIds: packed[12],
    messageCounts: packed[13],
  };
  checkBundle(operation);
  return {
    type: 'call',
    connection: packed[0],
    ticket: packed[1],
    bytes: packed[2],
    user: packed[3],
    operation,
    deadlineMs: packed[4] ?? undefined,
    outlivesConnection: packed[5] ?? undefined,
    shard: packed[6] ?? undefined,
  };
}

/** No other answer has this status. */
function isWhollyStored(value: unknown): value is Stored {
  const stored = value as Partial<Stored> | undefined;
  return stored?.status === 'Acknowledged' && !stored.refusals && !stored.heldBy;
}

function packStored(
  connection: number,
  ticket: number,
  { queueIds, queueOffsets, logOffsets }: Stored,
): PackedStored {
  return [connection, ticket, queueIds, queueOffsets, logOffsets];
}

function unpackStored([connection, ticket, queueIds, queueOffsets, logOffsets]: PackedStored): LinkReply {
  const stored: EveryField<Stored> = {
    status: 'Acknowledged',
    heldBy: undefined,
    queueIds,
    queueOffsets,
    logOffsets,
    refusals: undefined,
  };
  return { type: 'answer', connection, ticket, answer: result(stored) };
}
