import { expect, test } from 'vitest';
import { keyFile } from '../../control/pod-config.ts';
import { Keyring } from './keyring.ts';
import { SigningKey } from './signing-key.ts';

const sign = (key: SigningKey) => key.sign('request', Buffer.alloc(0), 'base64');

function identify(sparePairs: string, accessKey: string, secretKey: string) {
  const files = { 'shop_app.accessKey': 'k', 'shop_app.secretKey': 'now', 'shop_app.sparePairs': sparePairs };
  const keyring = new Keyring([{ name: 'shop/app' }], files);
  return keyring.identify('Required', accessKey, sign(new SigningKey(secretKey)), sign);
}

const SPARE = JSON.stringify([
  { accessKey: 'other', secretKey: 'next' },
  { accessKey: 'k', secretKey: 'old', untilMs: Date.now() + 3_600_000 },
  { accessKey: 'k', secretKey: 'expired', untilMs: Date.now() - 1 },
]);

test.each([
  ['k', 'now'],
  ['k', 'old'],
  ['other', 'next'],
])('the pair %s and %s is accepted', (accessKey, secretKey) => {
  expect(identify(SPARE, accessKey, secretKey)).toBe('shop/app');
});

test.each([
  ['k', 'expired'],
  ['k', 'next'],
  ['other', 'now'],
])('the pair %s and %s is refused', (accessKey, secretKey) => {
  expect(() => identify(SPARE, accessKey, secretKey)).toThrow('does not match');
});

test.each(['', '[{', '[{}]', 'null'])('the damaged spare pairs %j leave the current one', (damaged) => {
  expect(identify(damaged, 'k', 'now')).toBe('shop/app');
});

test('users whose names differ only in where the namespace ends have different files', () => {
  const files = ['a/b.c', 'a/b-c', 'a-b/c', 'a.b.c', 'a-b-c'].map((user) => keyFile(user, 'accessKey'));

  expect(new Set(files).size).toBe(5);
  for (const file of files) expect(file).toMatch(/^[-.\w]+$/);
});
