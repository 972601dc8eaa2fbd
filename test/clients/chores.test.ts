// The CLI's chores under running remoting consumers, which keep their offsets in memory.
import { afterAll, beforeAll, test } from 'vitest';
import { sluice } from '../support/dev.ts';
import { createStages } from './stage.ts';
import { type Target, startTarget } from './target.ts';

let target: Target;
let stages: ReturnType<typeof createStages>;

beforeAll(async () => {
  target = await startTarget();
  stages = createStages(target);
});
afterAll(async () => {
  await stages?.stop();
  await target?.stop();
});

async function run(command: string, ...rest: string[]) {
  const { accessKey, secretKey } = target.adminKeys;
  const env = { ...process.env, ROCKETMQ_ACCESS_KEY: accessKey, ROCKETMQ_SECRET_KEY: secretKey };
  const args = [command, target.clusterName, ...rest, '--address', target.nameServer];
  const { stdout, stderr } = await sluice(args, '', env);
  return stdout + stderr;
}

test.concurrent.for(['Java 5.5.1', 'Go'] as const)(
  '%s: a running group starts after a purge, is found to have consumed, and reads again after a reset',
  async (client, { expect }) => {
    const { topic, group, sendRound, consume, committed } = await stages.open(client, 'chores', expect);
    const purged = await sendRound('purged');
    expect(await run('purge', topic, '--yes')).toContain(`deleted ${purged.length} messages`);
    const kept = await sendRound('kept');
    await using consumer = await consume();
    await committed(purged.length + kept.length);
    expect((await run('find', topic, '--since', '1h')).match(/: consumed$/gm)).toHaveLength(kept.length);

    expect(await run('reset', group, '--to', 'first', '--yes')).toContain(`read ${kept.length} again`);

    await expect.poll(consumer.bodies).toEqual([...kept, ...kept].toSorted());
  },
);
