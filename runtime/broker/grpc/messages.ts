import { hash } from 'node:crypto';
import { gunzipSync, inflateSync, zstdDecompressSync } from 'node:zlib';
import ipaddr from 'ipaddr.js';
import type { Delivery } from '../calls/client-calls.ts';
import { unsupported } from '../calls/failure.ts';
import { quote } from '../calls/names.ts';
import { MAX_BODY_BYTES } from '../master/sends.ts';
import { NO_BODY } from '../remoting/frame.ts';
import { readMessage } from '../state/message-record.ts';
import type { Message, StoredMessage } from '../state/message-record.ts';
import { Property, joinProperties, parseProperties } from '../state/properties.ts';
import { visitRecords } from '../storage/record.ts';
import { ApiRefusal, toMs, toTime } from './api.ts';
import type { ApiMessage, Resource } from './api.ts';

const SystemFlag = { compressed: 1, prepared: 4, ofTransaction: 0xc } as const;
/** By the compression type in a remoting producer's flag. */
const DECOMPRESSORS = [inflateSync, undefined, zstdDecompressSync, inflateSync];
const SYSTEM_PROPERTIES = new Set<string>([...Object.values(Property), 'WAIT']);

type Entry = readonly [name: string, value: string | undefined];

function checkSeparators(properties: readonly Entry[]): void {
  const hasSeparator = (text = ''): boolean => text.includes('\u0001') || text.includes('\u0002');
  if (properties.some(([name, value]) => hasSeparator(name) || hasSeparator(value)))
    throw new ApiRefusal(
      'ILLEGAL_MESSAGE_PROPERTY_KEY',
      'a tag, key or property cannot hold the characters 1 and 2',
    );
}

function checkSupported({ userProperties, systemProperties: system }: ApiMessage): void {
  const type = system?.messageType;
  if (type === 'LITE' || type === 'PRIORITY') throw unsupported(`${type} messages`);
  const reserved = Object.keys(userProperties).find((name) => SYSTEM_PROPERTIES.has(name));
  if (reserved)
    throw new ApiRefusal(
      'ILLEGAL_MESSAGE_PROPERTY_KEY',
      `the property ${quote(reserved)} is the broker's own`,
    );
}

export function toMessage(given: ApiMessage, topic: string, bornHost: Uint8Array): Message {
  const { userProperties, systemProperties: system = { keys: [] }, body = NO_BODY } = given;
  const { messageType, deliveryTimestamp, orphanedTransactionRecoveryDuration: firstCheck } = system;
  checkSupported(given);
  const isTransactional = messageType === 'TRANSACTION';
  const properties: Entry[] = [
    ...Object.entries(userProperties),
    [Property.uniqueKey, system.messageId],
    [Property.tag, system.tag || undefined],
    [Property.keys, system.keys.join(' ') || undefined],
    [Property.messageGroup, system.messageGroup || undefined],
    [Property.traceContext, system.traceContext || undefined],
    [Property.deliverAtMs, deliveryTimestamp && String(toMs(deliveryTimestamp))],
  ];
  if (isTransactional)
    properties.push(
      [Property.isTransactional, 'true'],
      [Property.producerGroup, topic],
      [Property.firstCheckSeconds, firstCheck?.seconds?.toString()],
    );
  checkSeparators(properties);
  return {
    body: system.bodyEncoding === 'GZIP' ? gunzipSync(body, { maxOutputLength: MAX_BODY_BYTES }) : body,
    properties: joinProperties(properties),
    flag: 0,
    systemFlag: isTransactional ? SystemFlag.prepared : 0,
    bornAtMs: toMs(system.bornTimestamp),
    bornHost,
    reconsumeTimes: 0,
  };
}

export function messagesOf({ records }: Delivery): StoredMessage[] {
  const messages: StoredMessage[] = [];
  const bytes = Buffer.from(records.buffer, records.byteOffset, records.length);
  visitRecords(bytes, 0, (_bytes, position) => messages.push(readMessage(bytes, position)));
  return messages;
}

/** `extra` has the system properties of this one delivery. */
export function toApiMessage(
  message: StoredMessage,
  topic: Resource,
  extra: object = {},
): { body: Uint8Array; [field: string]: unknown } {
  const properties = parseProperties(message.properties.toString());
  const plain = decompress(message);
  const body = plain ?? message.body;
  const deliverAtMs = Number(properties.get(Property.deliverAtMs));
  const messageGroup = properties.get(Property.messageGroup);
  const userProperties = [...properties].filter(([name]) => !SYSTEM_PROPERTIES.has(name));
  return {
    topic,
    body,
    userProperties: Object.fromEntries(
      plain ? userProperties : [...userProperties, ['SLUICE_STILL_COMPRESSED', 'true']],
    ),
    systemProperties: {
      tag: properties.get(Property.tag),
      keys: properties.get(Property.keys)?.split(' ').filter(Boolean),
      messageId:
        properties.get(Property.uniqueKey) ??
        hash('md5', `${message.storedAtMs} ${message.queueId} ${message.queueOffset}`).toUpperCase(),
      // The one kind that every SDK spells alike.
      bodyDigest: { type: 'MD5', checksum: hash('md5', body).toUpperCase() },
      bodyEncoding: 'IDENTITY',
      messageType: typeOf(message, messageGroup, deliverAtMs),
      bornTimestamp: toTime(message.bornAtMs),
      bornHost: ipaddr.fromByteArray([...message.bornHost.subarray(0, -4)]).toString(),
      storeTimestamp: toTime(message.storedAtMs),
      deliveryTimestamp: deliverAtMs ? toTime(deliverAtMs) : undefined,
      queueId: message.queueId,
      queueOffset: message.queueOffset,
      messageGroup,
      traceContext: properties.get(Property.traceContext),
      ...extra,
    },
  };
}

function typeOf(
  { systemFlag }: StoredMessage,
  messageGroup: string | undefined,
  deliverAtMs: number,
): string {
  if (systemFlag & SystemFlag.ofTransaction) return 'TRANSACTION';
  if (deliverAtMs) return 'DELAY';
  return messageGroup ? 'FIFO' : 'NORMAL';
}

/** The SDKs agree on no encoding but none. Undefined for LZ4, and for a body that is not what its flag says. */
function decompress({ body, systemFlag }: StoredMessage): Uint8Array | undefined {
  if (!(systemFlag & SystemFlag.compressed)) return body;
  try {
    return DECOMPRESSORS[(systemFlag >> 8) & 7]?.(body, { maxOutputLength: MAX_BODY_BYTES });
  } catch {
    return undefined;
  }
}
