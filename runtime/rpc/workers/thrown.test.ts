import { runInNewContext } from 'node:vm';
import { expect, test } from 'vitest';
import { copyThrown } from './thrown.ts';

test("an error keeps its class and its fields, and an object's toJSON is obeyed", () => {
  class QueryError extends Error {}
  const login = { password: 'secret', toJSON: () => 'hidden' };

  const copy = copyThrown(Object.assign(new QueryError('no table'), { code: 42, at: new Date(0), login }));

  expect(copy).toMatchObject({
    type: 'QueryError',
    message: 'no table',
    code: 42,
    at: '1970-01-01T00:00:00.000Z',
    login: 'hidden',
  });
});

test('an error of another context is an error too', () => {
  expect(copyThrown(runInNewContext('new RangeError("far")'))).toMatchObject({
    type: 'RangeError',
    message: 'far',
  });
});

test('a value that never ends is cut short', () => {
  const endless = () => ({
    get left() {
      return endless();
    },
    get right() {
      return endless();
    },
  });

  expect(JSON.stringify(copyThrown(endless())).length).toBeLessThan(10_000);
});
