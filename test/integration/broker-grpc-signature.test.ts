import { createHmac } from 'node:crypto';
import { expect, test } from 'vitest';
import { TRUSTED_USER, UNSIGNED_USER } from '../../dist/runtime/broker/model/messages.js';
import { FormerClock, identifySigner } from '../../dist/runtime/broker/grpc/signature.js';
import { Keyring } from '../../dist/runtime/broker/remoting/keyring.js';

const NOW_MS = Date.parse('2030-01-31T09:00:00Z');
const keyring = new Keyring([{ name: 'shop' }], { 'shop.accessKey': 'key', 'shop.secretKey': 'secret' });
const identify = (headers, mode = 'Required') => identifySigner(headers, mode, keyring, NOW_MS);

function signed(date, credential = 'key', secret = 'secret') {
  const signature = createHmac('sha1', secret).update(date).digest('hex');
  return {
    'x-mq-date-time': date,
    authorization: `MQv2-HMAC-SHA1 Credential=${credential}, SignedHeaders=x-mq-date-time, Signature=${signature}`,
  };
}

test.each([
  ['UTC', '20300131T090000Z'],
  ['UTC-12 on a slow clock', '20300130T204500Z'],
  ['UTC+14 on a fast clock', '20300131T231500Z'],
  ['a Thai locale', '25730131T160000Z'],
  ['RFC 3339 with a zone', '2030-01-31T16:45:00.123456789+08:00'],
])('a date in %s is taken', (_, date) => {
  expect(identify(signed(date))).toBe('shop');
});

test.each([
  ['20300130T204459Z', /has expired.*20300130T204459Z.*any time zone.*2030-01-31T09:00/],
  ['20300131T231501Z', /in the future/],
  ['25730129T160000Z', /has expired/],
  ['2030-01-31T08:44:59Z', /has expired/],
  ['2030-01-31T09:00:00+08:00', /has expired/],
  ['', /x-mq-date-time is ""/],
  ['yesterday', /must be a time such as/],
])('the date %j is refused with the cause', (date, cause) => {
  for (const mode of ['Required', 'Permissive'])
    expect(() => identify(signed(date), mode)).toThrow(
      expect.objectContaining({ code: 'UNAUTHORIZED', message: expect.stringMatching(cause) }),
    );
});

test('an old signature cannot be given a new date', () => {
  const old = signed('20200131T090000Z');

  expect(() => identify({ ...old, 'x-mq-date-time': '20300131T090000Z' })).toThrow(/does not match/);
  expect(() => identify({ ...old, 'x-mq-date-time': '20200131T090000Z, 20300131T090000Z' })).toThrow(
    /expired/,
  );
});

test("Go's retry, which has two dates, is taken", () => {
  const first = signed('20300131T090000Z');

  expect(identify({ ...first, 'x-mq-date-time': '20300131T090000Z, 20300131T090003Z' })).toBe('shop');
});

test.each(['', '//Rocketmq'])('the empty key %j is no signature', (credential) => {
  const headers = signed('20200131T090000Z', credential, '');

  expect(identify(headers, 'Permissive')).toBe(UNSIGNED_USER);
  expect(() => identify(headers)).toThrow(/not signed/);
});

test('a wrong key is refused in Permissive mode too, and no header is read with auth None', () => {
  const wrong = signed('yesterday', 'key', '');

  expect(() => identify(wrong, 'Permissive')).toThrow(/does not match/);
  expect(identify(wrong, 'None')).toBe(TRUSTED_USER);
});

test.each([4, -4])(
  'after a step of %i days, dates by the clock before it are taken for 15 minutes',
  (days) => {
    const clock = new FormerClock();
    clock.read(NOW_MS, 0);
    const identifyAfter = (ms) => {
      const wallMs = NOW_MS + ms + days * 86_400_000;
      const headers = signed(new Date(NOW_MS + ms).toISOString());
      return identifySigner(headers, 'Required', keyring, wallMs, clock.read(wallMs, ms));
    };

    expect([identifyAfter(1000), identifyAfter(14 * 60_000)]).toEqual(['shop', 'shop']);
    expect(() => identifyAfter(15 * 60_000)).toThrow("from the broker's clock");
  },
);
