import type { FrontEndContext } from '../io/service.ts';
import type { Request } from './model/messages.ts';

const MAX_DELAY_MS = 2;

type Submit = FrontEndContext<Request>['submit'];

/**
 * Waking a core on another thread costs as much as serving a pull. So a request that only returns delivery credit waits
 * for the next one, which a consumer that has its messages soon sends. All requests keep their order.
 */
export function delayCreditReturns(submit: Submit): Submit {
  const waiting: Request[] = [];
  const flush = (): void => {
    if (waiting.length > 0) for (const request of waiting.splice(0)) submit(request);
  };
  const timer = setTimeout(flush, MAX_DELAY_MS).unref();
  return (request, memory) => {
    if (request.type !== 'sent') {
      flush();
      submit(request, memory);
    } else if (waiting.push(request) === 1) {
      timer.refresh();
    }
  };
}
