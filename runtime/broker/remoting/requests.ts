import { unsupported } from '../model/failure.ts';
import type { Answer, CallType, Operation, Result } from '../model/messages.ts';
import { BROKER_ADMIN_CODECS } from './broker-admin-codecs.ts';
import type { Codec, ClientEnd, AdvertisedShard } from './codec.ts';
import { RequestCode, ResponseCode, UNSUPPORTED_FEATURES } from './codes.ts';
import { COMMAND_CODECS } from './command-codecs.ts';
import { CONSUMER_CODECS } from './consumer-codecs.ts';
import { writeFailure } from './failure-codes.ts';
import type { Command, Content } from './frame.ts';
import { GROUP_ADMIN_CODECS } from './group-admin-codecs.ts';
import { NAME_CODECS } from './name-codecs.ts';
import { PRODUCER_CODECS } from './producer-codecs.ts';
import { TOPIC_ADMIN_CODECS } from './topic-admin-codecs.ts';

const CODECS = new Map<number, Codec>(
  [
    PRODUCER_CODECS,
    CONSUMER_CODECS,
    NAME_CODECS,
    TOPIC_ADMIN_CODECS,
    GROUP_ADMIN_CODECS,
    BROKER_ADMIN_CODECS,
    COMMAND_CODECS,
  ]
    .flatMap((codecs) => Object.entries(codecs))
    .map(([code, codec]) => [Number(code), codec]),
);

const QUERIES: readonly number[] = [RequestCode.queryOffset, RequestCode.queryByKey];

/** Returns what a request other than a send asks of the core, or throws a Refusal for one that cannot be taken. */
export function readRequest(request: Command, client: ClientEnd, shard: AdvertisedShard): Operation {
  const codec = CODECS.get(request.code);
  if (codec) return codec.read(request, client, shard);
  const feature = UNSUPPORTED_FEATURES[request.code];
  throw unsupported(`${feature ? `${feature}: ` : ''}request code ${request.code}`);
}

export function writeAnswer(request: Command, answer: Answer, shard: AdvertisedShard): Content {
  if (answer.type === 'result')
    return CODECS.get(request.code)!.write(answer.value as Result<CallType>, request, shard);
  const isEmptyQuery = answer.cause === 'NotFound' && QUERIES.includes(request.code);
  return isEmptyQuery ? { code: ResponseCode.queryNotFound, remark: answer.message } : writeFailure(answer);
}
