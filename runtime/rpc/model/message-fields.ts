import type { Message } from '../../service/index.ts';

/** Returns the fields by which log lines name a message. */
export function describeMessage({ topic, id, keys, attempt }: Omit<Message, 'body'>): object {
  return { topic, messageId: id, keys, attempt };
}
