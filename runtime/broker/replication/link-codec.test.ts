import { decode, encode } from '@msgpack/msgpack';
import { expect, test } from 'vitest';
import { failure } from '../model/failure.ts';
import { result } from '../model/messages.ts';
import { REPLIES, REQUESTS } from './link-codec.ts';

const carry = (codec, message) =>
  codec.unpack(decode(encode(codec.pack(message), { ignoreUndefined: true })));

const message = {
  body: Uint8Array.of(1, 2),
  properties: 'TAGS\u0001é\u0002',
  flag: -3,
  systemFlag: 4,
  bornAtMs: 1_800_000_000_000,
  bornHost: new Uint8Array(8),
  reconsumeTimes: 5,
};
const send = { type: 'send', topic: 'orders', queueId: 6, createQueues: 7, messages: [message, message] };
const call = { type: 'call', connection: 8, ticket: 9, bytes: 10, user: 'till', operation: send };
const stored = { status: 'Acknowledged', queueId: 1, queueOffset: 2 ** 40, logOffsets: [3, 2 ** 50] };

test.for([
  call,
  {
    ...call,
    deadlineMs: 11,
    outlivesConnection: true,
    shard: 'far',
    operation: { ...send, maxRetries: 0, takesChecks: false },
  },
  { ...call, operation: { type: 'shards' } },
  { type: 'closed', connection: 8 },
])('request %# arrives as it was sent', (request) => {
  expect(carry(REQUESTS, request)).toEqual(request);
});

test.for([
  result(stored),
  result({ ...stored, status: 'ReplicaTimeout' }),
  result(undefined),
  result(null),
  result(['a']),
  failure('Unavailable', 'no master'),
])('answer %# arrives as it was sent', (answer) => {
  const reply = { type: 'answer', connection: 8, ticket: 9, answer };

  expect(carry(REPLIES, reply)).toEqual(reply);
});
