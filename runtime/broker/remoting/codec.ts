import { isIP } from 'node:net';
import type { Address, BrokerSettings } from '../../control/settings.ts';
import type { QueueName } from '../model/client-calls.ts';
import type { CallType, Operation, Result } from '../model/messages.ts';
import { withProperties } from '../model/properties.ts';
import { ResponseCode } from './codes.ts';
import type { Command, Content, Fields } from './frame.ts';
import { encodeHost } from './host.ts';
import type { Stamps } from './message-layout.ts';

export const REGION = 'DefaultRegion';

/** This is how the shard appears to the clients of one listener. */
export interface AdvertisedShard extends Stamps {
  readonly clusterName: string;
  readonly shardName: string;
  readonly settings: BrokerSettings;
  /** Addresses are keyed by shard name. */
  readonly addresses: ReadonlyMap<string, Address>;
  readonly messageIdPrefix: string;
}

/** This describes the client's end of a connection. */
export interface ClientEnd {
  readonly bornHost: Uint8Array;
  readonly address: string;
}

/**
 * A codec reads the requests of one code and writes their answers. `read` throws a Refusal for a request that it cannot
 * take.
 */
export interface Codec<Type extends CallType = CallType> {
  read(request: Command, client: ClientEnd, shard: AdvertisedShard): Operation<Type>;
  write(value: Result<Type>, request: Command, shard: AdvertisedShard): Content;
}

export type Codecs = Readonly<Record<number, Codec>>;

export function codec<Type extends CallType>(
  read: (
    request: Command,
    client: ClientEnd,
    shard: AdvertisedShard,
  ) => Operation<Type> & { readonly type: Type },
  write: Codec<NoInfer<Type>>['write'] = () => SUCCESS,
): Codec {
  return { read, write } as unknown as Codec;
}

const SUCCESS: Content = { code: ResponseCode.success };

export function describeShard(
  { clusterName, shardName }: Pick<AdvertisedShard, 'clusterName' | 'shardName'>,
  settings: BrokerSettings,
  isExternal: boolean,
): AdvertisedShard {
  const addresses = new Map(
    settings.shards.map((shard) => [shard.name, (isExternal && shard.externalAddress) || shard.address]),
  );
  const own = addresses.get(shardName)!;
  // A message id has room for an IP address, but not for a host name.
  const storeHost = encodeHost(
    isIP(own.host) ? own : settings.shards.find(({ name }) => name === shardName)!.address,
  );
  return {
    clusterName,
    shardName,
    settings,
    addresses,
    storeHost,
    // The Java 5 client does not trace a message that lacks a region.
    stamp: Buffer.from(withProperties('', { MSG_REGION: REGION, CLUSTER: clusterName })),
    messageIdPrefix: storeHost.toString('hex').toUpperCase(),
  };
}

export function messageId({ messageIdPrefix }: AdvertisedShard, logOffset: number): string {
  return messageIdPrefix + logOffset.toString(16).toUpperCase().padStart(16, '0');
}

export function withFields(fields: Fields): Content {
  return { code: ResponseCode.success, fields };
}

export function withBody(value: unknown): Content {
  return { code: ResponseCode.success, body: Buffer.from(toFastjson(value)) };
}

export function toMessageQueue({ topic, queueId }: QueueName, { shardName }: AdvertisedShard): object {
  return { brokerName: shardName, queueId, topic };
}

export function byQueue<Row extends QueueName>(
  rows: readonly Row[],
  shard: AdvertisedShard,
  describe: (row: Row) => unknown,
): Map<object, unknown> {
  return new Map(rows.map((row) => [toMessageQueue(row, shard), describe(row)]));
}

/**
 * Writes JSON, except that a Map's keys are left unquoted, because RocketMQ's Java code expects bare numbers and
 * objects there.
 */
function toFastjson(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(toFastjson).join(',')}]`;
  if (typeof value !== 'object' || value === null) return JSON.stringify(value);
  const entries: [unknown, unknown][] = value instanceof Map ? [...value] : Object.entries(value);
  const pairs = entries
    .filter(([, item]) => item !== undefined)
    .map((pair) => pair.map(toFastjson).join(':'));
  return `{${pairs.join(',')}}`;
}
