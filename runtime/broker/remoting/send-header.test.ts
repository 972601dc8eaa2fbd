import { describe, expect, test } from 'vitest';
import { RequestCode } from './codes.ts';
import { HEADER_AT, decodeCommand, encodeCommand } from './frame.ts';
import { SendHeader, isSendCode } from './send-header.ts';
import { readSend } from './send-requests.ts';
import { sign } from './signature.ts';
import { SigningKey } from './signing-key.ts';

const KEY = new SigningKey('secret');
const HOST = new Uint8Array(8);
const BODY = Buffer.from('body');
const FIELDS = {
  a: 'producers',
  b: 'orders',
  c: 'TBW102',
  d: '4',
  e: '3',
  f: '0',
  g: '1800000000000',
  h: '7',
  i: 'UNIQ_KEY\u00017F01\u0002TAGS\u0001paid\u0002',
  j: '0',
  k: 'false',
  m: 'false',
  n: 'shard-0',
  AccessKey: 'till',
  Signature: 'c2lnbg/+=',
};
const VALUES = [
  '',
  '0',
  '-1',
  '007',
  '1e3',
  ' 5',
  '2.5',
  '9'.repeat(17),
  'true',
  'Y',
  'é',
  '中文',
  '😀',
  '"\\/\n\t',
  'CLUSTER\u0001far\u0002A\u0001b\u0002',
];
const NAMES = [
  ...Object.keys(FIELDS),
  'l',
  'topic',
  'queueId',
  'properties',
  'batch',
  'SecurityToken',
  'other',
  '',
];
const SPLICES = [
  ...String.raw`\u0041 \u00e9 \ud83d\ude00 \ud83d \u00g1 \/ \x41 \ " , : { } 0 -1 1.0 null true "e":5, "e":"6", "code":11, "flag":1, "flag":2, "opaque":4294967297, "language":9, "language":"go", "extFields":{"b":"x"}, "extFields":null, "remark":"hi",`
    .split(' ')
    .map((it) => Buffer.from(it)),
  ...[[0], [1], [10], [32], [0x80], [0xc3], [0xff], [0xed, 0xa0, 0x80]].map((it) => Buffer.from(it)),
];

function randomOf(seed: number) {
  const below = (limit: number) =>
    ((seed = (Math.imul(seed, 1_664_525) + 1_013_904_223) >>> 0) >>> 8) % limit;
  return { below, pick: <Item>(items: readonly Item[]) => items[below(items.length)]! };
}

function withHeader(frame: Buffer, header: Buffer) {
  const changed = Buffer.concat([frame.subarray(0, HEADER_AT), header, BODY]);
  changed.writeUInt32BE(changed.length - 4);
  changed.writeUIntBE(header.length, 5, 3);
  return changed;
}

function generateFrame(binary: boolean, { below, pick }: ReturnType<typeof randomOf>) {
  const fields: Record<string, string> = { ...FIELDS };
  for (let changes = below(4); changes > 0; changes--)
    if (below(4) === 0) delete fields[pick(NAMES)];
    else fields[pick(NAMES)] = pick(VALUES);
  const code = pick([
    RequestCode.sendCompact,
    RequestCode.sendCompact,
    RequestCode.send,
    RequestCode.sendBatch,
  ]);
  const frame = encodeCommand(binary, below(100_000), pick([0, 0, 2]), { code, fields, body: BODY });
  let header = frame.subarray(HEADER_AT, -BODY.length);
  for (let changes = below(3); changes > 0; changes--) {
    const splice = binary ? Buffer.from([pick([0, 1, 98, 101, 0x80, 0xc3, 0xff])]) : pick(SPLICES);
    // A member can be put in only after a comma.
    const at = splice.at(-1) === 44 ? header.indexOf(',', below(header.length)) + 1 : below(header.length);
    header = Buffer.concat([
      header.subarray(0, at),
      splice,
      header.subarray(at + (binary ? 1 : pick([0, 0, 1]))),
    ]);
  }
  return withHeader(frame, header);
}

function outcomeOf(header: SendHeader) {
  try {
    const { messages, ...send } = readSend(header, 'user', HOST);
    return {
      ...send,
      messages: messages.map((it) => ({
        ...it,
        body: Buffer.from(it.body).toString('hex'),
        properties: Buffer.from(it.properties).toString('hex'),
      })),
    };
  } catch (error) {
    return (error as Error).message;
  }
}

describe.for([
  ['binary', true],
  ['JSON', false],
] as const)('a %s header', ([, binary]) => {
  test('that is scanned gives what the general decoder gives', () => {
    const [scanned, adopted, random] = [new SendHeader(), new SendHeader(), randomOf(1)];
    const differences = [];
    let taken = 0;
    for (let round = 0; round < 20_000; round++) {
      const frame = generateFrame(binary, random);
      if (!scanned.scan(frame)) continue;
      taken++;
      const command = decodeCommand(frame);
      const { AccessKey, Signature } = command.fields;
      const found = [
        true,
        outcomeOf(scanned),
        scanned.accessKey,
        scanned.signature,
        KEY.sign(scanned, scanned.body, 'base64'),
      ];
      const expected = [
        isSendCode(command.code),
        outcomeOf(adopted.adopt(command)),
        AccessKey,
        Signature,
        sign(command.fields, command.body, KEY),
      ];
      if (JSON.stringify(found) !== JSON.stringify(expected))
        differences.push({ frame: frame.toString('latin1'), found, expected });
    }
    expect(differences.slice(0, 3)).toEqual([]);
    expect(taken).toBeGreaterThan(5000);
    expect(taken).toBeLessThan(18_000);
  });

  test('of a stock client is scanned, with text in any script', () => {
    const header = new SendHeader();
    const fields = { ...FIELDS, i: 'TAGS\u0001已付\u0002' };

    expect(
      header.scan(encodeCommand(binary, 9, 0, { code: RequestCode.sendCompact, fields, body: BODY })),
    ).toBe(true);
    expect(readSend(header, 'user', HOST)).toMatchObject({
      opaque: 9,
      topic: 'orders',
      queueId: 3,
      createQueues: 4,
      maxRetries: undefined,
      messages: [{ flag: 7, bornAtMs: 1_800_000_000_000, properties: fields.i }],
    });
  });

  test('with a number that a record cannot hold is refused', () => {
    const read = (change: object) => {
      const header = new SendHeader();
      const content = { code: RequestCode.sendCompact, fields: { ...FIELDS, ...change }, body: BODY };
      header.scan(encodeCommand(binary, 9, 0, content));
      return outcomeOf(header);
    };

    for (const name of ['f', 'h', 'j'])
      for (const value of [2 ** 31, -(2 ** 31) - 1])
        expect(read({ [name]: String(value) })).toBe(
          `the header field ${name} must fit in 32 bits, not ${value}`,
        );
    expect(read({ g: '1e30' })).toBe('the header field g must fit in 64 bits, not 1e+30');
    expect(read({ h: '-2147483648', j: '2147483647', g: '9223372036854775807' })).toMatchObject({
      messages: [{ flag: -(2 ** 31), reconsumeTimes: 2 ** 31 - 1 }],
    });
  });
});
