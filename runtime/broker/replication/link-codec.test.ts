import { decode, encode } from '@msgpack/msgpack';
import { expect, test } from 'vitest';
import { failure } from '../model/failure.ts';
import { Envelope, Head } from '../model/layout.ts';
import { result } from '../model/messages.ts';
import { bundleSends } from '../model/send-bundle.ts';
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
const bundle = bundleSends({ topic: 'orders', createQueues: 7, maxRetries: undefined }, [
  { queueId: 6, messages: [message, message] },
  { queueId: -1, messages: [message] },
]);
const send = { ...bundle, records: new Uint8Array(bundle.records) };
const call = { type: 'call', connection: 8, ticket: 9, bytes: 10, user: 'till', operation: send };
const stored = {
  status: 'Acknowledged',
  queueIds: [1, 0],
  queueOffsets: [2 ** 40, 0],
  logOffsets: [3, 2 ** 50],
};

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

const withByte = (at, value) => ({ records: send.records.with(at, value) });

test.for([
  { queueIds: [6] },
  { queueIds: [6, 0.5] },
  { queueIds: [], messageCounts: [], records: new Uint8Array() },
  { messageCounts: [2, 2] },
  { messageCounts: [1, 1] },
  { messageCounts: [3, 0] },
  { topic: 'others' },
  { records: send.records.subarray(0, -1) },
  withByte(Envelope.type, 4),
  withByte(Envelope.size + 3, 0),
  withByte(Head.bodyBytes + 3, 3),
  withByte(-1, 0),
])('malformed sends %# are not taken from a link', (change) => {
  expect(() => carry(REQUESTS, { ...call, operation: { ...send, ...change } })).toThrow('malformed sends');
});

test.for([
  result(stored),
  result({ ...stored, status: 'ReplicaTimeout' }),
  result({ ...stored, refusals: [null, failure('Invalid', 'no such queue')] }),
  result(undefined),
  result(null),
  result(['a']),
  failure('Unavailable', 'no master'),
])('answer %# arrives as it was sent', (answer) => {
  const reply = { type: 'answer', connection: 8, ticket: 9, answer };

  expect(carry(REPLIES, reply)).toEqual(reply);
});
