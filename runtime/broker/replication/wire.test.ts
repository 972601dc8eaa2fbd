import { expect, test } from 'vitest';
import {
  OLD_REPLICATION_PROTOCOL,
  REPLICATION_PROTOCOL,
  decodeFrame,
  encodeSignal,
  encodeSignalFor,
} from './wire.ts';

const ACK = { type: 'ack', offset: 2 ** 40 + 1 } as const;

test.each([ACK, { ...ACK, isPartial: true }])('the ack %j arrives as it was sent', (ack) => {
  expect(decodeFrame(encodeSignalFor(REPLICATION_PROTOCOL, ack))).toEqual(ack);
});

test('a master of release 0.1 gets its acks as JSON', () => {
  expect(encodeSignalFor(OLD_REPLICATION_PROTOCOL, ACK)).toEqual(encodeSignal(ACK));
  expect(encodeSignalFor(REPLICATION_PROTOCOL, ACK)).toHaveLength(13);
});

test.each([-1, 0.5, NaN])('an ack for offset %d is refused', (offset) => {
  expect(() => decodeFrame(encodeSignalFor(REPLICATION_PROTOCOL, { ...ACK, offset }))).toThrow('expected');
});
