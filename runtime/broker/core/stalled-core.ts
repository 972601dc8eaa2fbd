import { MAX_PROBLEM_LENGTH } from '../../control/report.ts';
import type { Core, CoreContext } from '../../io/service.ts';
import { failure } from '../model/failure.ts';
import type { Reply, Request } from '../model/messages.ts';

/** Stands in for a replica whose data cannot be opened, so that a condition names the cause. It changes no file. */
export function createStalledCore(context: CoreContext<Reply>, error: Error): Core<Request> {
  const problem = { reason: 'StorageUnreadable', message: error.message.slice(0, MAX_PROBLEM_LENGTH) };
  const answer = failure('Unavailable', 'this replica cannot open its log');
  context.log.error({ err: error }, 'cannot open the log');
  return {
    receive(threadId, request) {
      if (request.type !== 'call') return;
      context.reply(threadId, {
        type: 'answer',
        connection: request.connection,
        ticket: request.ticket,
        answer,
      });
    },
    threadGone() {},
    configure() {},
    health: () => ({ ready: false, problem }),
    obey: () => Promise.resolve([]),
    adoptPeer: (socket) => void socket.destroy(),
    stop: () => Promise.resolve(),
  };
}
