import type { Failure } from '../model/failure.ts';
import { ResponseCode } from './codes.ts';
import type { Content } from './frame.ts';

/** Every synchronous client retries code 14, while most give up on code 2, which is RocketMQ's own for overload. */
const FAILURE_CODES: Record<Failure['cause'], number> = {
  Unavailable: ResponseCode.serviceNotAvailable,
  NoTopic: ResponseCode.topicNotExist,
  NoGroup: ResponseCode.groupNotExist,
  NotFound: ResponseCode.systemError,
  Offline: ResponseCode.consumerNotOnline,
  Invalid: ResponseCode.invalidParameter,
  IllegalMessage: ResponseCode.messageIllegal,
  Forbidden: ResponseCode.noPermission,
  BadFilter: ResponseCode.subscriptionParseFailed,
  StaleReceipt: ResponseCode.systemError,
  Unsupported: ResponseCode.notSupported,
  Internal: ResponseCode.systemError,
};

export function writeFailure({ cause, message }: Failure): Content {
  return { code: FAILURE_CODES[cause], remark: message };
}
