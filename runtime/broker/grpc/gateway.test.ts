import { expect, test } from 'vitest';
import { result } from '../model/messages.ts';
import { Gateway } from './gateway.ts';

test('a text that is no name does not get the route of a topic in a namespace', async () => {
  const core = { ask: () => Promise.resolve(result(['a route'])) };
  const gateway = new Gateway(core, () => ({ autoCreateTopics: true }));

  expect(await gateway.route('orders', 'shop')).toEqual(['a route']);

  for (const text of ['orders shop', '4 shoporders'])
    expect(() => gateway.route(text, undefined)).toThrow(`"${text}"`);
});
