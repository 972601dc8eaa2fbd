import type { IncomingHttpHeaders } from 'node:http2';
import { PREFIX_BYTES } from '../../grpc/framing.ts';
import type { GrpcMethod } from '../../grpc/server.ts';
import { GrpcStatus } from '../../grpc/status.ts';
import type { GrpcStream } from '../../grpc/stream.ts';
import { readFailureHeader } from '../../rocketmq/failure-header.ts';
import { methodNamed } from '../../rocketmq/methods.ts';
import type { ApiMethod } from '../../rocketmq/methods.ts';
import type { ApiMessage, Resource } from '../../rocketmq/wire.ts';
import { unsupported } from '../model/failure.ts';
import { Acknowledging } from './acknowledging.ts';
import { OK, nameOf, statusOf } from './api.ts';
import { ClientCall } from './client-call.ts';
import type { CallHost } from './client-call.ts';
import { Consuming } from './consuming.ts';
import type { Gateway, Identity, Sender } from './gateway.ts';
import { Producing } from './producing.ts';
import { Sessions } from './sessions.ts';
import type { ClientSettings } from './sessions.ts';

/** By the API's codes. SDKs look for the refusal of a Telemetry stream only in its gRPC status. */
const STREAM_STATUSES: Readonly<Record<string, number>> = {
  UNAUTHORIZED: GrpcStatus.unauthenticated,
  FORBIDDEN: GrpcStatus.permissionDenied,
  CLIENT_ID_REQUIRED: GrpcStatus.invalidArgument,
};
const MESSAGE_TYPES = ['NORMAL', 'FIFO', 'DELAY', 'TRANSACTION'];

/** A client's connection, as the methods see it. */
export interface Client extends CallHost {
  /** Throws a refusal if the headers do not let their sender in. */
  identify(headers: IncomingHttpHeaders): Identity;
  hasAskedRoute: boolean;
  /** A move could cost this client a call, so it is sent away only when the member stops. */
  mustStay: boolean;
}

/** Resolves to the response, or to all of them if the method streams its answer. */
type Handler = (request: never, sender: Sender, client: Client) => Promise<object | object[]>;

interface RouteRequest {
  readonly topic?: Resource;
  readonly endpoints?: object;
}

/** The broker's table of methods, by path. */
export function createMethods(clusterName: string, gateway: Gateway): Map<string, GrpcMethod<Client>> {
  const [sessions, producing, consuming, acknowledging] = [
    new Sessions(gateway),
    new Producing(gateway),
    new Consuming(gateway),
    new Acknowledging(gateway),
  ];
  // One queue of one broker, at the address that the client dialled, stands for the whole topic.
  const queueFor = async ({ topic, endpoints }: RouteRequest): Promise<object> => {
    await gateway.route(nameOf(topic, 'topic'), topic?.resourceNamespace);
    const broker = { name: clusterName, id: 0, endpoints };
    return { topic, id: 0, permission: 'READ_WRITE', broker, acceptMessageTypes: MESSAGE_TYPES };
  };
  const handlers: Record<string, Handler> = {
    async QueryRoute(request: RouteRequest, sender, client) {
      client.hasAskedRoute = true;
      const queue = await queueFor(request);
      sessions.noteRoute(sender, request.topic);
      return { status: OK, messageQueues: [queue] };
    },
    QueryAssignment: async (request: RouteRequest) => ({
      status: OK,
      assignments: [{ messageQueue: await queueFor(request) }],
    }),
    async Heartbeat({ group, clientType = 'PRODUCER' }: { group?: Resource; clientType?: string }, sender) {
      if (clientType !== 'PRODUCER') await sessions.popHeartbeat(group, sender);
      return { status: OK };
    },
    async NotifyClientTermination({ group }: { group?: Resource }, sender) {
      await sessions.leave(group, sender);
      return { status: OK };
    },
    SendMessage(request: { messages: readonly ApiMessage[] }, sender, client) {
      for (const { topic, systemProperties } of request.messages) {
        if (systemProperties?.messageType !== 'TRANSACTION') continue;
        // On a new connection it would miss the checks of its transactions for a while.
        client.mustStay = true;
        sessions.noteTransaction(sender, topic);
      }
      return producing.send(request, sender);
    },
    EndTransaction: producing.endTransaction.bind(producing),
    ReceiveMessage: consuming.receive.bind(consuming),
    AckMessage: acknowledging.ack.bind(acknowledging),
    ChangeInvisibleDuration: consuming.changeInvisible.bind(consuming),
    ForwardMessageToDeadLetterQueue: consuming.deadLetter.bind(consuming),
    RecallMessage: () => Promise.reject(unsupported('recalling a timer message')),
    SyncLiteSubscription: () => Promise.reject(unsupported('lite topics')),
  };
  const methods = new Map<string, GrpcMethod<Client>>();
  for (const [name, handler] of Object.entries(handlers))
    methods.set(methodNamed(name).path, withOneRequest(methodNamed(name), handler));
  return methods.set(methodNamed('Telemetry').path, telemetry(methodNamed('Telemetry'), sessions));
}

/** The API has its errors in the response. */
function withOneRequest(method: ApiMethod, handler: Handler): GrpcMethod<Client> {
  const respond = (stream: GrpcStream, responses: object | object[]): void => {
    const all = Array.isArray(responses) ? (responses as object[]) : [responses];
    if (!stream.isOver) stream.write(method.encodeResponses(all));
    stream.finish();
  };
  const serve = async (
    stream: GrpcStream,
    request: object,
    sender: Sender,
    client: Client,
  ): Promise<void> => {
    try {
      respond(stream, await handler(request as never, sender, client));
    } catch (error) {
      respond(stream, { status: statusOf(error) });
    }
  };
  return (stream, headers, client) => {
    let identity: Identity;
    // This comes before the request is read, so that a stranger's takes no memory.
    try {
      identity = client.identify(headers);
    } catch (error) {
      return respond(stream, { status: statusOf(error) });
    }
    stream.readOne((frame) => {
      const request = decode(method, frame, stream);
      const { user, clientId, bornHost } = identity;
      if (request)
        void serve(
          stream,
          request,
          {
            user,
            clientId,
            bornHost,
            call: new ClientCall(stream, client),
            failure: readFailureHeader(headers),
          },
          client,
        );
    });
  };
}

function telemetry(method: ApiMethod, sessions: Sessions): GrpcMethod<Client> {
  return (stream, headers, client) => {
    let identity: Identity;
    try {
      identity = client.identify(headers);
    } catch (error) {
      const { code, message = code } = statusOf(error);
      return stream.fail(STREAM_STATUSES[code] ?? GrpcStatus.internal, message);
    }
    const send = (command: object, onWritten?: () => void): void =>
      stream.write(method.encodeResponses([command]), onWritten);
    // A client that has just started asks for a route before it opens this stream.
    const takeSettings = sessions.open({ stream, send, identity, isResumed: !client.hasAskedRoute });
    stream.readMany((frames, isLast) => {
      // Each message of settings replaces the one before.
      let latest: ClientSettings | undefined;
      for (const frame of frames)
        if (!stream.isOver)
          latest =
            (decode(method, frame, stream) as { settings?: ClientSettings } | undefined)?.settings ?? latest;
      if (isLast) stream.finish();
      else if (latest && !stream.isOver)
        takeSettings(
          latest,
          frames.reduce((sum, { length }) => sum + length, 0),
        );
    });
  };
}

/** Fails the call if it cannot. */
function decode(method: ApiMethod, frame: Buffer, stream: GrpcStream): object | undefined {
  try {
    return method.requestDeserialize(frame.subarray(PREFIX_BYTES));
  } catch (error) {
    stream.fail(GrpcStatus.invalidArgument, `the request cannot be decoded: ${(error as Error).message}`);
    return undefined;
  }
}
