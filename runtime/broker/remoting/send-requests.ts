import type { NewMessage, Text } from '../model/message-record.ts';
import { withProperties } from '../model/properties.ts';
import { asBuffer } from '../model/send-bundle.ts';
import type { Send, SendTerms } from '../model/send-bundle.ts';
import { decodeBatch } from './batch-body.ts';
import type { BatchEntry } from './batch-body.ts';
import { TEMPLATE_TOPIC } from './codes.ts';
import { toBoolean } from './fastjson.ts';
import { invalid } from './fields.ts';
import type { Addressing } from './frame.ts';
import type { HeaderFields } from './header-fields.ts';
import type { SendHeader } from './send-header.ts';

/**
 * A batch is bounded because a master appends it in one turn, and is replaced if it is silent for long. Clients give
 * each message an id, so their batches reach the size limit of a send before this count.
 */
const MAX_BATCH_MESSAGES = 65_536;
const CLUSTER = 'CLUSTER\u0001';
const END_OF_NAME = 1;
const LAST_OF_CLUSTER = CLUSTER.charCodeAt(CLUSTER.length - 2);
const FIRST_NOT_ASCII = 0x80;

/** A send that has been read. Its messages are views of its frame. */
export interface SendRequest extends Send, SendTerms, Addressing {
  readonly user: string;
}

/** Throws a Refusal for a send that cannot be read. */
export function readSend(header: SendHeader, user: string, bornHost: Uint8Array): SendRequest {
  const { fields, slots, binary, code, language, version, opaque, flag } = header;
  const entries = readEntries(header);
  const systemFlag = readSigned(fields, slots.systemFlag, 32);
  const bornAtMs = readSigned(fields, slots.bornAtMs, 64);
  const reconsumeTimes = readSigned(fields, slots.reconsumeTimes, 32);
  const mayCreate = fields.optionalText(slots.template) === TEMPLATE_TOPIC.name;
  const createQueues = Math.min(mayCreate ? fields.integer(slots.createQueues, 0) : 0, TEMPLATE_TOPIC.queues);
  const topic = fields.text(slots.topic);
  const queueId = fields.integer(slots.queueId);
  const retries = fields.integer(slots.maxRetries, -1);
  const maxRetries = retries < 0 ? undefined : retries;
  const messages = entries.map((entry): NewMessage => ({
    body: entry.body,
    properties: cleanProperties(entry.properties),
    flag: entry.flag,
    systemFlag,
    bornAtMs,
    bornHost,
    reconsumeTimes,
  }));
  return {
    binary,
    code,
    language,
    version,
    opaque,
    flag,
    user,
    topic,
    createQueues,
    maxRetries,
    queueId,
    messages,
  };
}

/** A larger number would reach consumers as another one. The largest of 64 bits is read as 2 ** 63. */
function readSigned(fields: HeaderFields, slot: number, bits: 32 | 64): number {
  const value = fields.integer(slot, 0);
  if (bits === 32 ? (value | 0) === value : Math.abs(value) <= 2 ** 63) return value;
  throw invalid(`the header field ${fields.names.all[slot]!} must fit in ${bits} bits, not ${value}`);
}

function readEntries({ fields, slots, body }: SendHeader): BatchEntry[] {
  const isBatch = fields.optionalText(slots.batch);
  if (isBatch === undefined || isBatch === 'false' || !toBoolean(isBatch))
    return [{ flag: readSigned(fields, slots.flag, 32), body, properties: fields.bytes(slots.properties) }];
  const entries = decodeBatch(asBuffer(body), MAX_BATCH_MESSAGES);
  if (!entries) throw invalid('the body is not a batch of messages');
  if (entries.length > MAX_BATCH_MESSAGES)
    throw invalid(`a batch has at most ${MAX_BATCH_MESSAGES} messages`);
  return entries;
}

/**
 * Stored properties are sound UTF-8, and name no cluster: a message that is passed on from another cluster must get
 * this one's name, by which replies find their topic. Most need no change, and are not decoded.
 */
function cleanProperties(bytes: Uint8Array): Text {
  let mayNeedChange = false;
  for (let at = 0; at < bytes.length && !mayNeedChange; at++) {
    const byte = bytes[at]!;
    mayNeedChange =
      byte >= FIRST_NOT_ASCII || (byte === END_OF_NAME && at > 0 && bytes[at - 1] === LAST_OF_CLUSTER);
  }
  if (!mayNeedChange) return bytes;
  const properties = asBuffer(bytes).toString();
  return properties.includes(CLUSTER) ? withProperties(properties, { CLUSTER: undefined }) : properties;
}
