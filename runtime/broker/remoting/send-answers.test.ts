import { expect, test } from 'vitest';
import { failure } from '../model/failure.ts';
import { result } from '../model/messages.ts';
import { ResponseCode } from './codes.ts';
import { Flag, encodeHead } from './frame.ts';
import { SendAnswers, writeStored } from './send-answers.ts';

const shard = { messageIdPrefix: '7F00000100002A9F' } as never;
const NUMBERS = [0, 9, 10, 99, 12_345, 2 ** 31 - 1, 2 ** 32, 2 ** 32 + 1, 0xab_0000_cdef, 2 ** 53 - 1];
const MANNERS = [true, false].flatMap((binary) =>
  ['JAVA', 'GO'].map((language) => ({ binary, language, flag: 0 })),
);
const answers = new SendAnswers(shard);

test.for(MANNERS)('stamped answers are those that the general encoder gives: %o', (manner) => {
  const sends = NUMBERS.flatMap((queueOffset, row) =>
    NUMBERS.map((logOffset, column) => ({
      opaque: NUMBERS[(row + column) % 6]!,
      queueId: NUMBERS[(row * column) % 5]!,
      queueOffset,
      logOffsets: [logOffset, ...NUMBERS.slice(0, column % 4)],
    })),
  );
  const open = {
    ...manner,
    opaques: sends.map((it) => it.opaque),
    messageCounts: sends.map((it) => it.logOffsets.length),
  };
  const stored = {
    status: 'Acknowledged',
    queueIds: sends.map((it) => it.queueId),
    queueOffsets: sends.map((it) => it.queueOffset),
    logOffsets: sends.flatMap((it) => it.logOffsets),
  };
  const expected = sends.map((it) =>
    encodeHead(
      manner.binary,
      it.opaque,
      Flag.response,
      writeStored('Acknowledged', it, manner.language, shard),
    ),
  );

  expect(answers.encode(open, result(stored)).toString('latin1')).toBe(
    Buffer.concat(expected).toString('latin1'),
  );
});

test('a refused send gets its own failure, between the answers to the others', () => {
  const open = { binary: false, language: 'JAVA', flag: 0, opaques: [1, -2, 3], messageCounts: [1, 2, 1] };
  const refusals = [null, failure('Invalid', 'no such queue'), null];
  const stored = {
    status: 'Acknowledged',
    queueIds: [0, 0, 1],
    queueOffsets: [5, 0, 6],
    logOffsets: [16, 0, 0, 32],
    refusals,
  };

  const headers = answers
    .encode(open, result(stored))
    .toString('latin1')
    .match(/\{"code".*?(\}\}|queue"\})/g)!;

  expect(headers.map((it) => JSON.parse(it))).toMatchObject([
    { opaque: 1, code: 0, extFields: { queueOffset: '5', msgId: '7F00000100002A9F0000000000000010' } },
    { opaque: -2, code: ResponseCode.invalidParameter, remark: 'no such queue' },
    { opaque: 3, code: 0, extFields: { queueOffset: '6', msgId: '7F00000100002A9F0000000000000020' } },
  ]);
});
