import { expect, test } from 'vitest';
import { collectKeys } from './user-keys.ts';

const user = (name, accessKey) => ({ name, data: { accessKey, secretKey: `secret of ${name}` } });
const admitted = ({ keys }) => Object.keys(keys).filter((file) => file.endsWith('.secretKey'));
const messages = ({ faults }) => faults.map(({ message }) => message);
const working = collectKeys([user('early', 'e'), user('late', 'k')], {}).keys;

test.each(['new', 'early'])(
  'the Secret %s does not take the key of a user that is listed after it',
  (name) => {
    const secrets = [user(name, 'k\n'), user('late', 'k')];
    const found = collectKeys(secrets, working);

    expect(admitted(found)).toEqual(['late.secretKey']);
    expect(messages(found)).toEqual([`the Secret ${name} has the accessKey of late, so it is not used`]);
    expect(collectKeys(secrets, found.keys)).toEqual(found);
  },
);

test.each([undefined, { accessKey: 'k' }])(
  'a user whose Secret is %o is shut out, and keeps its key',
  (data) => {
    const broken = collectKeys([user('new', 'k'), { name: 'late', data }], working);

    expect(admitted(broken)).toEqual([]);
    expect(messages(broken)).toEqual([
      expect.stringContaining('Secret new'),
      expect.stringContaining('late'),
    ]);
    expect(admitted(collectKeys([user('new', 'k'), user('late', 'k')], broken.keys))).toEqual([
      'late.secretKey',
    ]);
  },
);

test('a key is free once its user has another, or is off the list', () => {
  expect(collectKeys([user('early', 'k'), user('late', 'e')], working).faults).toEqual([]);
  expect(admitted(collectKeys([user('new', 'k')], working))).toEqual(['new.secretKey']);
});

test('of two newcomers the first in the list gets the key', () => {
  expect(admitted(collectKeys([user('b', 'k'), user('a', 'k')], {}))).toEqual(['b.secretKey']);
});
