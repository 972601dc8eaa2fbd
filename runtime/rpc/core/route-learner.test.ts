import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { RouteLearner } from './route-learner.ts';

test.each([
  ['GET /', 'GET /'],
  ['HEAD /users/?page=2', 'GET /users'],
  ['PUT /api/v2/users/42/sign-in', 'PUT /api/v2/users/:id/sign-in'],
  ['GET /orders/0b1e7c52-9f0d-4c1a-8b57-2f6f3d1c9e44', 'GET /orders/:id'],
  ['GET /reset/kQzXwPbNrTaLmVcYh', 'GET /reset/:id'],
  ['GET /users/ann@shop.example', 'GET /users/:id'],
  ['POST /trpc/user.getById', 'POST /trpc/user.getById'],
  ['GET /_next/static/main-3f2a.js?v=/a', 'GET /_next/static/:file'],
  ['GET /a/b/c/d/e/f/g', 'GET /a/b/c/d/e/*'],
  ['PROPFIND /a', undefined],
  ['OPTIONS *', undefined],
])('%s is learned as %s', (line, name) => {
  const [verb, url] = line.split(' ');
  const learner = new RouteLearner();

  expect(learner.find(verb, url)).toBeUndefined();
  learner.learn(verb, url);

  expect(learner.find(verb, url)).toBe(name);
});

test('names in a path become one route once there are many', () => {
  const learner = new RouteLearner();
  const letters = 'abcdefghijklmnopqrstuvwxyz'.split('');

  for (const a of letters) for (const b of letters) learner.learn('GET', `/users/${a}${b}`);

  expect(learner.names).toHaveLength(25);
  expect(learner.find('GET', '/users/unseen')).toBe('GET /users/:id');
});

test('the names are few and plain, whatever is asked for', async () => {
  const learner = new RouteLearner();
  const segment = fc.oneof(fc.string(), fc.stringMatching(/^[a-e]$/));

  for (const segments of await fc.sample(fc.array(segment), { numRuns: 5000 }))
    learner.learn('GET', `/${segments.join('/')}`);

  expect(new Set(learner.names).size).toBe(100);
  expect(learner.names.filter((name) => !/^GET [\w/:*.-]{1,180}$/.test(name))).toEqual([]);
});
