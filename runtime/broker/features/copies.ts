// What becomes of a message that was read from one topic and is sent to another.
import { crc32 } from 'node:zlib';
import { DeadLetterProperty } from '../../control/dead-letters.ts';
import type { Copy } from '../../control/message-commands.ts';
import { Property, SYSTEM_PROPERTIES } from '../model/properties.ts';

const KEPT = new Set<string>([Property.tag, Property.keys, Property.messageGroup, Property.traceContext]);
/** These would give a copy the original's id, delay it, hold it in a transaction or lead it to another topic. */
const DROPPED = SYSTEM_PROPERTIES.union(new Set(Object.values(DeadLetterProperty))).difference(KEPT);

export function copyProperties(properties: Copy['properties']): Copy['properties'] {
  return Object.fromEntries(Object.entries(properties).filter(([name]) => !DROPPED.has(name)));
}

/** Copies keep the order of their message group, or else that of their queue. A negative id stands for any queue. */
export function queueOfCopy({ properties, fromQueueId }: Copy, writeQueues: number): number {
  const messageGroup = properties[Property.messageGroup];
  const number = messageGroup ? crc32(messageGroup) : fromQueueId;
  return number === undefined ? -1 : number % writeQueues;
}
