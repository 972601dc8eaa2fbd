import type { CallRequest, CallType, Operation } from '../model/messages.ts';
import { Flag } from './frame.ts';
import type { Addressing } from './frame.ts';

/** No client waits for a one-way send or repeats it, so it is better stored late than lost. */
const ONE_WAY_SEND_PATIENCE_MS = 60_000;
/** Go's client may send these calls without waiting, and it never marks a request as one-way. */
const GO_ONE_WAY = new Set<CallType>(['send', 'commit', 'endTransaction', 'unlock']);

/**
 * Tells whether the client may close its connection before the answer, and still mean the request to be carried out.
 */
export function outlivesConnection({ flag, language }: Addressing, { type }: Operation): boolean {
  return (flag & Flag.oneway) !== 0 || (language === 'GO' && GO_ONE_WAY.has(type));
}

/** The protocol has no deadlines, so nearly every request is left to the core's default. */
export function deadlineOf({ flag }: Addressing, { type }: Operation): CallRequest['deadlineMs'] {
  return flag & Flag.oneway && type === 'send' ? performance.now() + ONE_WAY_SEND_PATIENCE_MS : undefined;
}
