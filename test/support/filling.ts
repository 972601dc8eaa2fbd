// Numbered messages of 4,000 bytes in a topic's first queue, for tests of space.
import assert from 'node:assert/strict';
import { RequestCode } from '../../runtime/broker/remoting/codes.ts';
import { inParallel } from './in-parallel.ts';
import type { RemotingClient } from './remoting-client.ts';

export const bodyOf = (index: number) => String(index).padEnd(4000);
export const numbers = (count: number, from = 0) => Array.from({ length: count }, (_, at) => from + at);
export const firstOffset = (client: RemotingClient, topic = 'orders') =>
  client.offset(RequestCode.minOffset, topic, 0);

export function sendMany(client: RemotingClient, count: number, topic = 'orders') {
  return inParallel(count, 16, async (index) =>
    assert.equal((await client.send(topic, 0, bodyOf(index))).remark, undefined),
  );
}

/** Returns how many were taken, and the refusal. */
export async function fillUp(client: RemotingClient, topic = 'orders', values = {}) {
  for (let count = 0; ; count++) {
    const { code, remark } = await client.send(topic, 0, bodyOf(count), values);
    if (code !== 0) return { count, refusal: `${code} ${remark}` };
  }
}
