import { afterAll, beforeAll, test } from 'vitest';
import { SCENARIOS } from './scenarios/index.ts';
import { createStages } from './stage.ts';
import { type Target, startTarget } from './target.ts';

let target: Target | undefined;
let stages: ReturnType<typeof createStages> | undefined;

beforeAll(async () => {
  target = await startTarget();
  stages = createStages(target);
});
afterAll(async () => {
  await stages?.stop();
  await target?.stop();
});

for (const scenario of SCENARIOS) {
  for (const client of scenario.clients) {
    test.concurrent(`${client}: ${scenario.feature}`, async ({ expect }) => {
      expect.hasAssertions();
      await scenario.run(await stages!.open(client, scenario.feature, expect));
    });
  }
}
