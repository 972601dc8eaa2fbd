// Requests that name real fields and topics, with values that no client would send.
import * as fc from 'fast-check';
import { RequestCode } from '../../runtime/broker/remoting/codes.ts';

/** Set SEED to try other inputs. */
export const SEEDED = { seed: Number(process.env.SEED ?? 1) };

const NUMBERS =
  'd e f g h j l queueId queueOffset sysFlag maxMsgNums commitOffset offset delayLevel timestamp commitLogOffset ' +
  'commitOrRollback maxNum beginTimestamp endTimestamp readQueueNums writeQueueNums perm maxMsgBytes';
const NAMES =
  'b topic consumerGroup group groupName producerGroup clientID clientId key statsKey subscription';

const text = fc.string({ unit: 'grapheme' });
const odd = fc.oneof(
  text,
  fc.constantFrom('1e400', '0.5', '', '-1', '9007199254740993', '4294967296', '__proto__'),
);
const number = fc.oneof(
  { arbitrary: fc.nat(9).map(String), weight: 40 },
  { arbitrary: fc.nat(5000).map(String), weight: 8 },
  odd,
);
const name = fc.oneof(
  { arbitrary: fc.constantFrom('a', 'b', '%RETRY%a', '%DLQ%a', '__proto__'), weight: 10 },
  odd,
);
const property = fc.tuple(
  fc.constantFrom('DELAY', 'TIMER_DELAY_MS', 'TRAN_MSG', 'PGROUP', 'KEYS', 'TAGS'),
  fc.oneof(number, fc.constant('true')),
);
const queue = fc.record({
  topic: name,
  queueId: fc.integer({ min: -1, max: 9 }),
  brokerName: fc.constant('broker'),
});
const consumer = fc.record({
  groupName: name,
  subscriptionDataSet: fc.array(fc.record({ topic: name, subString: odd })),
});
const json = fc.record({
  clientID: name,
  clientId: name,
  groupName: name,
  consumerGroup: name,
  mqSet: fc.array(queue),
  consumerDataSet: fc.array(consumer),
});

export const anyRequest = fc.record({
  code: fc.oneof({ arbitrary: fc.constantFrom(...Object.values(RequestCode)), weight: 20 }, fc.nat(400)),
  fields: fc.record({
    ...Object.fromEntries(NUMBERS.split(' ').map((field) => [field, number])),
    ...Object.fromEntries(NAMES.split(' ').map((field) => [field, name])),
    c: fc.constant('TBW102'),
    m: fc.constantFrom('true', 'false', 'false'),
    i: fc
      .array(property, { maxLength: 3 })
      .map((pairs) => pairs.map((pair) => pair.join('\u0001')).join('\u0002')),
  }),
  body: fc
    .oneof(
      fc.uint8Array(),
      fc.json(),
      json.map((value) => JSON.stringify(value)),
    )
    .map((content) => Buffer.from(content)),
});
