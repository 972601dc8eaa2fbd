import { hash } from 'node:crypto';
import ipaddr from 'ipaddr.js';
import { decompressBody } from '../../control/compression.ts';
import type { Delivery } from '../model/client-calls.ts';
import { unsupported } from '../model/failure.ts';
import { quote } from '../model/names.ts';
import { MAX_BODY_BYTES } from '../model/message-record.ts';
import { readMessage } from '../model/message-record.ts';
import type { Message, StoredMessage } from '../model/message-record.ts';
import { Property, SYSTEM_PROPERTIES, joinProperties, parseProperties } from '../model/properties.ts';
import { visitRecords } from '../model/record.ts';
import { SUSPECT_PROPERTY, toMs, toTime } from '../../rocketmq/wire.ts';
import type { ApiMessage, Resource, Time } from '../../rocketmq/wire.ts';
import { ApiRefusal } from './api.ts';

const SystemFlag = { prepared: 4, ofTransaction: 0xc } as const;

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

/** `body` is the given one, decompressed. */
export function toMessage(given: ApiMessage, body: Buffer, topic: string, bornHost: Uint8Array): Message {
  const { userProperties, systemProperties: system = { keys: [] } } = given;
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
    body,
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

interface DeliveredMessage {
  readonly body: Uint8Array;
  readonly userProperties: Readonly<Record<string, string>>;
  readonly [field: string]: unknown;
}

/** The bytes that making this message took. A body that failed to decompress may have come near the limit first. */
export function workOf({ body, userProperties }: DeliveredMessage): number {
  return Property.stillCompressed in userProperties ? MAX_BODY_BYTES : body.length;
}

/** The system properties of one delivery to a consumer. */
interface ApiLease {
  readonly receiptHandle: string;
  readonly deliveryAttempt: number;
  readonly invisibleDuration: Time;
}

export function toApiMessage(
  message: StoredMessage,
  topic: Resource | undefined,
  lease?: ApiLease,
): DeliveredMessage {
  const properties = parseProperties(message.properties.toString());
  // The SDKs agree on no encoding but none.
  const plain = decompressBody(message.body, message.systemFlag, MAX_BODY_BYTES);
  const body = plain ?? message.body;
  const deliverAtMs = Number(properties.get(Property.deliverAtMs) ?? properties.get(Property.timerDueMs));
  const messageGroup = properties.get(Property.messageGroup);
  // A consumer may send a suspect on with all its properties, and that copy is no suspect.
  properties.delete(SUSPECT_PROPERTY);
  const userProperties: [string, string][] = [];
  for (const entry of properties) if (!SYSTEM_PROPERTIES.has(entry[0])) userProperties.push(entry);
  if (!plain) userProperties.push([Property.stillCompressed, 'true']);
  return {
    topic,
    body,
    userProperties: Object.fromEntries(userProperties),
    systemProperties: {
      tag: properties.get(Property.tag),
      keys: properties.get(Property.keys)?.split(' ').filter(Boolean),
      messageId:
        properties.get(Property.uniqueKey) ??
        hash('md5', `${message.storedAtMs} ${message.queueId} ${message.queueOffset}`).toUpperCase(),
      // The one kind that every SDK spells alike.
      bodyDigest: { type: 'MD5', checksum: hash('md5', body).toUpperCase() },
      bodyEncoding: 'IDENTITY',
      messageType: typeOf(
        message,
        messageGroup,
        deliverAtMs > 0 || Number(properties.get(Property.delayLevel)) > 0,
      ),
      bornTimestamp: toTime(message.bornAtMs),
      bornHost: addressOf(message.bornHost),
      storeTimestamp: toTime(message.storedAtMs),
      deliveryTimestamp: deliverAtMs ? toTime(deliverAtMs) : undefined,
      queueId: message.queueId,
      queueOffset: message.queueOffset,
      messageGroup,
      traceContext: properties.get(Property.traceContext),
      receiptHandle: lease?.receiptHandle,
      deliveryAttempt: lease?.deliveryAttempt,
      invisibleDuration: lease?.invisibleDuration,
    },
  };
}

/** Most messages come from the same producer as the one before. */
let lastHost: { readonly bytes: Uint8Array; readonly address: string } | undefined;

/** A host's last four bytes are its port. */
function addressOf(host: Uint8Array): string {
  if (lastHost?.bytes.length !== host.length || lastHost.bytes.some((byte, at) => byte !== host[at]))
    lastHost = {
      bytes: Uint8Array.from(host),
      address: ipaddr.fromByteArray([...host.subarray(0, -4)]).toString(),
    };
  return lastHost.address;
}

function typeOf({ systemFlag }: StoredMessage, messageGroup: string | undefined, isDelayed: boolean): string {
  if (systemFlag & SystemFlag.ofTransaction) return 'TRANSACTION';
  if (isDelayed) return 'DELAY';
  return messageGroup ? 'FIFO' : 'NORMAL';
}
