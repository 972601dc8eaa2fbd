import { expect, test } from 'vitest';
import { SignedChannel } from '../../operator/cli/signed-channel.ts';
import { ADMIN } from '../support/shard.ts';
import { NEW, replaceWith, startOldShard } from './old-release.ts';

test('a signed command that a master of release 0.1.0 lacks is refused by name, and deletes nothing', async () => {
  await using shard = await startOldShard();
  const { ports } = await replaceWith(
    shard,
    shard.members.find((name) => name !== shard.master.name),
    NEW,
  );
  using channel = new SignedChannel(`127.0.0.1:${ports.remoting}`, ADMIN, undefined);
  const topic = 'notes';
  await channel.command({ name: 'send', topic, queueId: 0, bodiesBase64: [btoa('kept')], properties: {} });

  const purging = channel.command({ name: 'purge', topic, topicId: 0, ends: [1], timersBefore: 0 });

  await expect(purging).rejects.toThrow('still runs release 0.1');
  expect(
    await channel.command({ name: 'read', topic, offsets: [], ends: [1], tags: '*', waitMs: 0 }),
  ).toMatchObject({ messages: [{ bodyBase64: btoa('kept') }] });
});
