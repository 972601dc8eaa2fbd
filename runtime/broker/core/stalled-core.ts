import { MAX_PROBLEM_LENGTH } from '../../control/report.ts';
import type { CoreContext } from '../../io/service.ts';
import { failure } from '../model/failure.ts';
import type { Reply } from '../model/messages.ts';
import type { MemberCore } from './member-core.ts';

/** Stands in for a replica whose data cannot be opened, so that a condition names the cause. It changes no file. */
export function createStalledCore(context: CoreContext<Reply>, error: Error): MemberCore {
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
    handleCommand: () => Promise.resolve([]),
    adoptPeer: (socket) => void socket.destroy(),
    assign() {},
    sampleReplicas: () => [],
    leave: () => Promise.resolve(),
    stop: () => Promise.resolve(),
  };
}
