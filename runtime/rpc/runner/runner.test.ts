import { pino } from 'pino';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { Runner } from './runner.ts';

test.each([
  { what: 'a sound call', body: '{"params":{"n":1}}', isCounted: true },
  { what: 'a call that is not JSON', body: '{"params":{"n":}}', isCounted: false },
  { what: 'a call that its schema refuses', body: '{"params":{"n":"x"}}', isCounted: false },
])("whether $what counts towards its method's cost is $isCounted", async ({ body, isCounted }) => {
  const implementations = new Map([
    ['square', { input: z.object({ n: z.number() }), handler: ({ n }) => n * n }],
  ]);
  const { promise, resolve } = Promise.withResolvers();
  const marker = { start: () => true, resume: () => undefined };
  const runner = new Runner({ implementations }, { log: pino({ enabled: false }), marker, send: resolve });

  runner.handleOrder({
    ids: [0],
    methods: ['square'],
    bodies: [body],
    origins: [{}],
    deadlines: [0],
    mark: 1,
    signals: [],
  });

  expect((await promise).costs).toHaveLength(isCounted ? 1 : 0);
});
