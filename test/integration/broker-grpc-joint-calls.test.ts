// Calls that one connection brings together are served as one, which no caller may notice.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { BrokerClient } from '../../dist/runtime/rpc/messaging/broker-client.js';
import { dialGrpc, rawCall } from '../support/raw-grpc.ts';
import { CREDENTIALS, Shard } from '../support/shard.ts';

const IN_TEN_YEARS = { seconds: Math.floor(Date.now() / 1000) + 10 * 365 * 86_400 };
let shard, session, client;

beforeAll(async () => {
  // This group is given all messages of a message group at once.
  const groups = [{ name: 'keyed', maxRetries: 16, isOrdered: false, isUnordered: true }];
  shard = await Shard.start({ replicas: 2, settings: { auth: { mode: 'None' }, groups } });
  session = await dialGrpc(shard.followers[0].ports.messaging);
  client = new BrokerClient(() => ({ address: `127.0.0.1:${shard.master.ports.messaging}`, ...CREDENTIALS }));
});
afterAll(() => (session?.destroy(), client?.close(), shard?.stop()));

/** Node writes the calls of one turn together. */
const callTogether = (name, requests) => Promise.all(requests.map((it) => rawCall(session, name, it)));
const codesOf = (answers) => answers.map(({ status }) => status.code);
const idsOf = (messages) => messages.map(({ systemProperties }) => systemProperties.messageId);

function sendOf(name, messageId, more = {}) {
  const systemProperties = { messageId, ...more };
  return { messages: [{ topic: { name }, body: Buffer.from(messageId), systemProperties }] };
}

async function receive(name, count) {
  const request = {
    group: { name },
    messageQueue: { topic: { name } },
    batchSize: 32,
    invisibleDuration: { seconds: 600 },
    longPollingTimeout: { seconds: 1 },
  };
  const messages = [];
  while (messages.length < count) {
    const responses = await client.call('ReceiveMessage', request, { clientId: 'test', timeoutMs: 20_000 });
    messages.push(...responses.flatMap(({ message }) => message ?? []));
  }
  return messages;
}

test('a send that is refused, here or at the master, costs those beside it nothing', async () => {
  const answers = await callTogether('SendMessage', [
    sendOf('mixed', 'a'),
    sendOf('mixed', 'far', { deliveryTimestamp: IN_TEN_YEARS }),
    sendOf('mixed', 'b', { messageGroup: 'one' }),
    sendOf('mixed', 'tagged', { tag: '\u0001' }),
    sendOf('mixed', 'c'),
  ]);

  expect(codesOf(answers)).toEqual(['OK', 'BAD_REQUEST', 'OK', 'ILLEGAL_MESSAGE_PROPERTY_KEY', 'OK']);
  expect(answers[1].status.message).toContain('days ahead');
  const stored = (await receive('mixed', 3)).map(({ systemProperties: it }) => [
    it.messageId,
    it.queueOffset,
  ]);
  const told = [0, 2, 4].map((at) => answers[at].entries[0]).map((it) => [it.messageId, it.offset]);
  expect(Object.fromEntries(stored)).toEqual(Object.fromEntries(told));
});

test('the sends of a message group are stored in the order of their calls', async () => {
  const ids = Array.from({ length: 60 }, (_, at) => String(at));
  const sends = ids.map((id) => sendOf('keyed', id, { messageGroup: `key-${id % 5}` }));

  expect(new Set(codesOf(await callTogether('SendMessage', sends)))).toEqual(new Set(['OK']));

  const byOffset = (a, b) => a.systemProperties.queueOffset - b.systemProperties.queueOffset;
  const stored = idsOf((await receive('keyed', ids.length)).sort(byOffset));
  expect(Object.groupBy(stored, (id) => id % 5)).toEqual(Object.groupBy(ids, (id) => id % 5));
});

test('an ack with a bad receipt costs those beside it nothing, and settles nothing', async () => {
  await callTogether(
    'SendMessage',
    ['a', 'b', 'c', 'd'].map((id) => sendOf('acked', id)),
  );
  const handles = (await receive('acked', 4)).map(({ systemProperties }) => systemProperties.receiptHandle);
  const names = { group: { name: 'acked' }, topic: { name: 'acked' } };
  const stale = handles[0].replace(/\d+$/, (number) => Number(number) ^ 1024);
  const given = [stale, handles[1], 'nonsense', handles[3]];

  const acks = await callTogether(
    'AckMessage',
    given.map((receiptHandle) => ({ ...names, entries: [{ receiptHandle }] })),
  );

  expect(codesOf(acks)).toEqual(['INVALID_RECEIPT_HANDLE', 'OK', 'INVALID_RECEIPT_HANDLE', 'OK']);
  expect(acks.map(({ entries }) => entries[0].receiptHandle)).toEqual(given);
  // Only a message that is still leased can be kept for longer.
  const extensions = await callTogether(
    'ChangeInvisibleDuration',
    handles.map((receiptHandle) => ({ ...names, receiptHandle, invisibleDuration: { seconds: 60 } })),
  );
  expect(codesOf(extensions)).toEqual(['OK', 'INVALID_RECEIPT_HANDLE', 'OK', 'INVALID_RECEIPT_HANDLE']);
});
