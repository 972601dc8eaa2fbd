// Sends that no answer is awaited for, as frames.
import { RequestCode } from '../../runtime/broker/remoting/codes.ts';
import { Flag, encodeCommand } from '../../runtime/broker/remoting/frame.ts';
import { sendValues, signedFields } from './remoting-client.ts';
import { CREDENTIALS } from './shard.ts';

/** Where a binary header names the client's language, and the number for Go. */
const [LANGUAGE_AT, GO] = [10, 9];

/** A Go client sends its one-way requests with no flag. */
export function sendFrame(queueId: number, text: string, kind: 'two-way' | 'one-way' | 'Go') {
  const body = Buffer.from(text);
  const fields = signedFields(sendValues('orders', queueId), body, CREDENTIALS);
  const flag = kind === 'one-way' ? Flag.oneway : 0;
  const frame = encodeCommand(true, -1, flag, { code: RequestCode.sendCompact, fields, body });
  if (kind === 'Go') frame[LANGUAGE_AT] = GO;
  return frame;
}
