// Nearly all that a link carries is sends and their answers. As lists they take much less time to write and read than
// as objects, whose field names would be spelled out each time.
import type { Send, Stored } from '../model/client-calls.ts';
import type { Message } from '../model/message-record.ts';
import { result } from '../model/messages.ts';
import type { CallRequest, Request } from '../model/messages.ts';
import type { LinkReply } from '../model/peers.ts';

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
    reply.type === 'answer' && reply.answer.type === 'result' && isStored(reply.answer.value)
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
  queueId: number,
  createQueues: number,
  maxRetries: number | null,
  takesChecks: boolean | null,
  messages: PackedMessage[],
];
type PackedMessage = [
  body: Uint8Array,
  properties: string,
  flag: number,
  systemFlag: number,
  bornAtMs: number,
  bornHost: Uint8Array,
  reconsumeTimes: number,
];
type PackedStored = [
  connection: number,
  ticket: number,
  queueId: number,
  queueOffset: number,
  logOffsets: readonly number[],
];

function packSend(call: CallRequest, send: Send): PackedSend {
  return [
    call.connection,
    call.ticket,
    call.bytes,
    call.user,
    call.deadlineMs ?? null,
    call.outlivesConnection ?? null,
    call.shard ?? null,
    send.topic,
    send.queueId,
    send.createQueues,
    send.maxRetries ?? null,
    send.takesChecks ?? null,
    send.messages.map(packMessage),
  ];
}

function unpackSend(packed: PackedSend): EveryField<CallRequest> {
  const operation: EveryField<Send> & { type: 'send' } = {
    type: 'send',
    topic: packed[7],
    queueId: packed[8],
    createQueues: packed[9],
    maxRetries: packed[10] ?? undefined,
    takesChecks: packed[11] ?? undefined,
    messages: packed[12].map(unpackMessage),
  };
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

function packMessage({
  body,
  properties,
  flag,
  systemFlag,
  bornAtMs,
  bornHost,
  reconsumeTimes,
}: Message): PackedMessage {
  return [body, properties, flag, systemFlag, bornAtMs, bornHost, reconsumeTimes];
}

function unpackMessage(packed: PackedMessage): EveryField<Message> {
  const [body, properties, flag, systemFlag, bornAtMs, bornHost, reconsumeTimes] = packed;
  return { body, properties, flag, systemFlag, bornAtMs, bornHost, reconsumeTimes };
}

/** No other answer has this status. */
function isStored(value: unknown): value is Stored {
  return (value as Partial<Stored> | undefined)?.status === 'Acknowledged';
}

function packStored(
  connection: number,
  ticket: number,
  { queueId, queueOffset, logOffsets }: Stored,
): PackedStored {
  return [connection, ticket, queueId, queueOffset, logOffsets];
}

function unpackStored([connection, ticket, queueId, queueOffset, logOffsets]: PackedStored): LinkReply {
  const stored: EveryField<Stored> = { status: 'Acknowledged', queueId, queueOffset, logOffsets };
  return { type: 'answer', connection, ticket, answer: result(stored) };
}
