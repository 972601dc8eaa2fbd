import { unsupported } from '../model/failure.ts';
import { OK, nameOf } from './api.ts';
import type { ApiMessage, Resource } from './api.ts';
import type { Consuming } from './consuming.ts';
import type { Gateway, Sender } from './gateway.ts';
import { Producing } from './producing.ts';
import type { Sessions } from './sessions.ts';

export type UnaryMethod = (request: never, sender: Sender) => Promise<object>;

interface RouteRequest {
  readonly topic?: Resource;
  readonly endpoints?: object;
}

export function unaryMethods(
  clusterName: string,
  gateway: Gateway,
  sessions: Sessions,
  consuming: Consuming,
): Readonly<Record<string, UnaryMethod>> {
  const producing = new Producing(gateway);
  // One queue of one broker, at the address that the client dialled, stands for the whole topic.
  const queueFor = async ({ topic, endpoints }: RouteRequest): Promise<object> => {
    await gateway.route(nameOf(topic, 'topic'), topic?.resourceNamespace);
    const acceptMessageTypes = ['NORMAL', 'FIFO', 'DELAY', 'TRANSACTION'];
    return {
      topic,
      id: 0,
      permission: 'READ_WRITE',
      broker: { name: clusterName, id: 0, endpoints },
      acceptMessageTypes,
    };
  };
  return {
    QueryRoute: async (request: RouteRequest) => ({ status: OK, messageQueues: [await queueFor(request)] }),
    QueryAssignment: async (request: RouteRequest) => ({
      status: OK,
      assignments: [{ messageQueue: await queueFor(request) }],
    }),
    async Heartbeat({ group, clientType = 'PRODUCER' }: { group?: Resource; clientType?: string }, sender) {
      if (clientType !== 'PRODUCER') await sessions.attend(group, sender);
      return { status: OK };
    },
    async NotifyClientTermination({ group }: { group?: Resource }, sender) {
      await sessions.leave(group, sender);
      return { status: OK };
    },
    SendMessage(request: { messages: readonly ApiMessage[] }, sender) {
      for (const { topic, systemProperties } of request.messages)
        if (systemProperties?.messageType === 'TRANSACTION') sessions.noteTransaction(sender, topic);
      return producing.send(request, sender);
    },
    EndTransaction: producing.endTransaction.bind(producing),
    AckMessage: consuming.ack.bind(consuming),
    ChangeInvisibleDuration: consuming.changeInvisible.bind(consuming),
    ForwardMessageToDeadLetterQueue: consuming.deadLetter.bind(consuming),
    RecallMessage: () => Promise.reject(unsupported('recalling a timer message')),
    SyncLiteSubscription: () => Promise.reject(unsupported('lite topics')),
  };
}
