import type { TLSSocket } from 'node:tls';
import { isBrokerUser } from '../../control/pod-config.ts';
import { failure } from '../model/failure.ts';
import { STATELESS, TRUSTED_USER } from '../model/messages.ts';
import type { Answer, CallRequest, Operation, Request } from '../model/messages.ts';
import type { Batch, LinkListener, LinkReply, Question } from '../model/peers.ts';
import { fromOldDelivery } from './old-deliveries.ts';
import { askOldMember } from './old-sends.ts';
import type { OldSend } from './old-sends.ts';
import { Asker } from './questions.ts';

/** Any member answers this call by itself or from its master, so it stands in for a heartbeat. */
const PING: Question = { type: 'call', operation: { type: 'shards' }, user: TRUSTED_USER, bytes: 0 };

/** Such a member would give the user its rights with no regard to tenants, owned groups or quotas. */
const NO_BROKER_USERS = failure(
  'Forbidden',
  'the request needs a member that still runs release 0.1, which lets no BrokerUser in',
);

/**
 * Makes a member of release 0.1, which knows only single calls with no connection and no deadline, look like the far
 * end of a link. Returns the function that sends it a batch.
 */
export function linkToOldMember(
  socket: TLSSocket,
  listener: LinkListener<LinkReply>,
): (batch: Batch<Request>) => void {
  const asker = new Asker(socket);
  const receive = (...messages: LinkReply[]): void =>
    listener.receive({ sentAtMs: performance.now(), messages });
  const hangUp = (): void => void socket.destroy();
  const forward = (call: CallRequest): void => {
    const { connection, ticket, operation, user, bytes, shard } = call;
    if (isBrokerUser(user))
      return queueMicrotask(() => receive({ type: 'answer', connection, ticket, answer: NO_BROKER_USERS }));
    if (needsConnection(call)) return queueMicrotask(() => receive({ type: 'redirect', connection, ticket }));
    const ask = (asked: Operation | OldSend, askedBytes: number): Promise<Answer> =>
      asker.ask({
        type: 'call',
        operation: asked as Operation,
        user,
        bytes: askedBytes,
        shard,
        relays: 1,
      }) as Promise<Answer>;
    const answering =
      operation.type === 'send' ? askOldMember(operation, ask) : ask(operation, bytes).then(fromOldDelivery);
    answering.then((answer) => receive({ type: 'answer', connection, ticket, answer }), hangUp);
  };
  queueMicrotask(receive);
  return ({ messages }) => {
    if (messages.length === 0) asker.ask(PING).then(() => receive(), hangUp);
    socket.cork();
    for (const message of messages) if (message.type === 'call') forward(message);
    socket.uncork();
  };
}

/**
 * A heartbeat ties a remoting client's groups, pushes and filters to its connection, and a pull uses those filters. The
 * pulls of a user's command come on a connection with a negative number, and bring their own filter.
 */
function needsConnection({ connection, operation }: CallRequest): boolean {
  return connection > STATELESS && (operation.type === 'heartbeat' || operation.type === 'pull');
}
