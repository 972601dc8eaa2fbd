import { describe, expect, test } from 'vitest';
import { RequestCode } from './codes.ts';
import { decodeCommand } from './frame.ts';
import { readRequest } from './requests.ts';

function decode(header, body = '') {
  const lengths = Buffer.alloc(8);
  lengths.writeUInt32BE(Buffer.byteLength(header), 4);
  return decodeCommand(Buffer.concat([lengths, Buffer.from(header + body)]));
}

function read(code, body, extFields = {}) {
  const text = typeof body === 'string' ? body : JSON.stringify(body);
  const peer = { bornHost: new Uint8Array(8), address: '' };
  return readRequest(decode(JSON.stringify({ code, extFields }), text), peer, { shardName: 'broker' });
}

describe('a heartbeat', () => {
  const plain = JSON.stringify({
    clientID: '7',
    consumerDataSet: [
      {
        groupName: 'g',
        consumeType: 'CONSUME_ACTIVELY',
        messageModel: 'BROADCASTING',
        consumeFromWhere: 'CONSUME_FROM_FIRST_OFFSET',
        subscriptionDataSet: [{ topic: 't', subString: '5', subVersion: 12 }],
      },
    ],
  });
  const withEnums = (...values) => plain.replaceAll(/"(CONSUME|BROAD)\w+"/g, () => values.shift());

  test.each([
    ['nothing unusual', plain],
    ['ordinals', withEnums(0, 0, 4)],
    ['ordinals as text', withEnums('"0"', '"0"', '"4"')],
    ['names in another case', withEnums('"consume_actively"', '"BroadCasting"', '"ConsumeFromFirstOffset"')],
    ['a number as text', plain.replace('12', '"12"')],
    ['texts as numbers', plain.replaceAll(/"(\d)"/g, '$1')],
    ['keys in another case', plain.replace('clientID', 'client_id').replace('groupName', 'GroupName')],
    [
      'nulls',
      plain
        .replace('{', '{"producerDataSet":null,')
        .replace('[{"topic"', '[null,{"expressionType":null,"topic"'),
    ],
    ['unknown fields', plain.replace('"topic"', '"codeSet":[53],"unitMode":"0","topic"')],
    ['a lone item for a list', plain.replace(/\[(\{"topic.*?\})\]/, '$1')],
    ['a closing newline and NUL', `${plain}\n\0`],
    ['a closing NUL after much text', `${plain.replace('{', `{"x":"${'x'.repeat(200_000)}",`)}\0`],
    ['bare keys and single quotes', plain.replaceAll(/"(\w+)":/g, '$1:').replaceAll('"', "'")],
  ])('is read alike with %s', (_, body) => {
    expect(read(RequestCode.heartbeat, body)).toMatchObject({
      client: { clientId: '7' },
      producerGroups: [],
      memberships: [
        {
          group: 'g',
          isBroadcast: true,
          consumeType: 'CONSUME_ACTIVELY',
          startsFrom: 'CONSUME_FROM_FIRST_OFFSET',
          subscriptions: [{ topic: 't', version: 12, language: 'Tag', expression: '5' }],
        },
      ],
    });
  });

  test.each([
    ['is cut short', plain.slice(0, -3), /invalid end of input/],
    ['has a word for a number', plain.replace('12', '"soon"'), /subVersion/],
    ['names no client', plain.replace('"7"', 'null'), /clientID/],
  ])('is refused with the cause if it %s', (_, body, cause) => {
    expect(() => read(RequestCode.heartbeat, body)).toThrow(cause);
  });
});

test('the other bodies are read as freely', () => {
  const lock = { ConsumerGroup: 'g', clientID: 7 };
  const mqSet = [{ topic: 't', brokerName: 'broker', queueId: '3' }];
  const group = {
    groupName: 'g',
    consumeEnable: 0,
    consumeMessageOrderly: 'TRUE',
    retryMaxTimes: '4',
    retryQueueNums: null,
  };

  expect(read(RequestCode.lock, { ...lock, mqSet })).toMatchObject({
    group: 'g',
    clientId: '7',
    queues: [{ queueId: 3 }],
  });
  expect(read(RequestCode.unlock, lock).queues).toEqual([]);
  expect(read(RequestCode.updateGroup, group).settings).toEqual({
    canConsume: false,
    canBroadcast: true,
    isOrdered: true,
    maxRetries: 4,
  });
  expect(read(RequestCode.checkClientConfig, '{SubscriptionData:{topic:"t",subString:"a"}}').expression).toBe(
    'a',
  );
});

test.each([
  '{"code":10,"language":"CPP","version":63,"opaque":7,"flag":2,"remark":null,"extFields":{"a":"x\\u0001","b":1}}\n',
  '{"code":"10","language":1,"version":"63","opaque":"7","flag":"2","extFields":{"a":"x\\u0001","b":1}}\0',
  "{Code:10,language:'cpp',version:63,opaque:7,flag:2,ext_fields:{a:'x\u0001',b:1,c:null}}",
])('the header %j is read', (header) => {
  expect(decode(header)).toMatchObject({
    code: 10,
    language: 'CPP',
    version: 63,
    opaque: 7,
    flag: 2,
    remark: undefined,
    fields: { a: 'x\u0001', b: '1' },
  });
});

test.each([
  [true, true],
  ['True', true],
  [1, true],
  ['0', false],
  ['FALSE', false],
  [null, false],
])("a header's %j is %s", (cleanOffset, isTrue) => {
  expect(read(RequestCode.deleteGroup, '', { groupName: 'g', cleanOffset }).keepsOffsets).toBe(!isTrue);
});
