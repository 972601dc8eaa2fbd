import { expect, test } from 'vitest';
import { collectKeys, MAX_RETIRED_PAIRS, pairsOf, readOffer } from './user-keys.ts';

const HOUR_MS = 3_600_000;
const holding = (name, data, more = {}) => ({ name, offer: readOffer(name, data), overlapMs: 0, ...more });
const user = (name, accessKey) => holding(name, { accessKey, secretKey: `secret of ${name}` });
const collect = (users, previous = {}, nowMs = 0) => collectKeys([users], previous, nowMs);
const admitted = ({ keys }) => Object.keys(keys).filter((file) => file.endsWith('.secretKey'));
const working = collect([user('early', 'e'), user('late', 'k')]).keys;

test.each(['new', 'early'])(
  'the Secret %s does not take the key of a user that is listed after it',
  (name) => {
    const users = [user(name, 'k\n'), user('late', 'k')];
    const found = collect(users, working);

    expect(admitted(found)).toEqual(['late.secretKey']);
    expect([...found.clashes]).toEqual([[name, 'late']]);
    expect(collect(users, found.keys)).toEqual(found);
  },
);

test.each([{}, { accessKey: 'k' }])('a user whose Secret is %o is shut out, and keeps its key', (data) => {
  const broken = collect([user('new', 'k'), holding('late', data)], working);

  expect(admitted(broken)).toEqual([]);
  expect([...broken.clashes]).toEqual([['new', 'late']]);
  expect(admitted(collect([user('new', 'k'), user('late', 'k')], broken.keys))).toEqual(['late.secretKey']);
});

test('a key is free once its user has another, or is off the list', () => {
  expect(collect([user('early', 'k'), user('late', 'e')], working).clashes.size).toBe(0);
  expect(admitted(collect([user('new', 'k')], working))).toEqual(['new.secretKey']);
});

test('of two newcomers the first in the list gets the key', () => {
  expect(admitted(collect([user('b', 'k'), user('a', 'k')]))).toEqual(['b.secretKey']);
});

test("a team cannot keep an access key from the cluster's own user", () => {
  const squatted = collect([user('shop/app', 'k')]).keys;

  const found = collectKeys([[user('owner', 'k')], [user('shop/app', 'k')]], squatted, 0);

  expect(admitted(found)).toEqual(['owner.secretKey']);
  expect([...found.clashes.keys()]).toEqual(['shop/app']);
});

test("a team cannot take another's access key as its next one", () => {
  const thief = holding('a/thief', {
    accessKey: 't',
    secretKey: 's',
    nextAccessKey: 'k',
    nextSecretKey: 'x',
  });

  const found = collect([thief, user('late', 'k')], working);

  expect(pairsOf(found.keys, 'a/thief')).toEqual({ current: { accessKey: 't', secretKey: 's' }, spare: [] });
  expect([...found.clashes.keys()]).toEqual(['a/thief']);
});

const app = (secretKey, more = {}) =>
  holding('shop/app', { accessKey: 'k', secretKey }, { overlapMs: HOUR_MS, uid: 'first', ...more });
const secretsOf = ({ keys }) => {
  const { current, spare } = pairsOf(keys, 'shop/app');
  return [current, ...spare].map((it) => it?.secretKey);
};
const rotated = collect([app('new')], collect([app('old')]).keys, 1000).keys;

test.each([
  { when: 'within the overlap', applicant: app('new'), nowMs: HOUR_MS, secrets: ['new', 'old'] },
  { when: 'after the overlap', applicant: app('new'), nowMs: HOUR_MS + 1000, secrets: ['new'] },
  { when: 'once the overlap is 0', applicant: app('new', { overlapMs: 0 }), nowMs: 0, secrets: ['new'] },
  {
    when: 'before the Secret is read',
    applicant: app('', { offer: undefined }),
    nowMs: 2000,
    secrets: ['new', 'old'],
  },
  { when: 'when the old key is put back', applicant: app('old'), nowMs: 2000, secrets: ['old', 'new'] },
  { when: 'when the Secret breaks', applicant: app(''), nowMs: 2000, secrets: [undefined, 'new', 'old'] },
  {
    when: 'for a new user of that name',
    applicant: app('', { offer: undefined, uid: 'second' }),
    nowMs: 2000,
    secrets: [undefined],
  },
])('$when, the members get $secrets', ({ applicant, nowMs, secrets }) => {
  expect(secretsOf(collect([applicant], rotated, nowMs))).toEqual(secrets);
});

test('a next key that is withdrawn has no overlap', () => {
  const offer = readOffer('keys', { accessKey: 'k', secretKey: 'old', nextSecretKey: 'next' });
  const announced = collect([app('', { offer })]);

  expect(secretsOf(announced)).toEqual(['old', 'next']);
  expect(secretsOf(collect([app('old')], announced.keys))).toEqual(['old']);
});

test('a Secret that keeps changing leaves a bounded number of keys', () => {
  let found = collect([app('0')]);
  for (let round = 1; round < 9; round++) found = collect([app(String(round))], found.keys, round);

  expect(secretsOf(found)).toHaveLength(1 + MAX_RETIRED_PAIRS);
});
