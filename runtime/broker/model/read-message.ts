import type { ReadMessage } from '../../control/message-commands.ts';
import { readMessage } from './message-record.ts';
import { parseProperties } from './properties.ts';

/** Describes a message's record for the CLI. */
export function toReadMessage(bytes: Buffer, position = 0): ReadMessage {
  const { body } = readMessage(bytes, position);
  return { ...toHeaders(bytes, position), bodyBase64: (body as Buffer).toString('base64') };
}

export function toHeaders(bytes: Buffer, position = 0): Omit<ReadMessage, 'bodyBase64'> {
  const { queueId, queueOffset, storedAtMs, reconsumeTimes, systemFlag, properties } = readMessage(
    bytes,
    position,
  );
  const parsed = Object.fromEntries(parseProperties(properties.toString()));
  return { queueId, queueOffset, storedAtMs, reconsumeTimes, systemFlag, properties: parsed };
}
