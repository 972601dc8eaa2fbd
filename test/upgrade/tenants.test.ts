// What a shard does with this release's settings and chores while one of its members runs release 0.1.0.
import { join } from 'node:path';
import { test } from 'vitest';
import { SignedChannel } from '../../operator/cli/signed-channel.ts';
import { RequestCode, ResponseCode } from '../../runtime/broker/remoting/codes.ts';
import { keyFile } from '../../runtime/control/pod-config.ts';
import { logOffsetOf } from '../support/remoting-client.ts';
import { ADMIN, CREDENTIALS, type Shard } from '../support/shard.ts';
import { until } from '../support/until.ts';
import { digestsOf, NEW, OLD, replaceWith, startOldShard } from './old-release.ts';

const SHOP = { accessKey: 'shop', secretKey: 'the-secret-of-the-shop' };
const channelTo = ({ ports }) => new SignedChannel(`127.0.0.1:${ports.remoting}`, ADMIN, undefined);

/** The user asks for more than its tenant has, and release 0.1.0 knows nothing of tenants. */
function addTenant(shard: Shard) {
  const [all, own] = [['*'], ['shop-*']];
  const user = {
    name: 'shop/app',
    tenant: 'shop',
    publish: all,
    subscribe: all,
    administer: all,
    groups: own,
  };
  const tenant = {
    name: 'shop',
    topics: own,
    groups: own,
    publish: [],
    subscribe: [],
    storageBytes: 2 ** 20,
  };
  const pairs = {
    client: CREDENTIALS,
    admin: ADMIN,
    marker: { accessKey: 'marker', secretKey: 'new' },
    [user.name]: SHOP,
  };
  const keys = Object.entries(pairs).flatMap(([name, pair]) =>
    Object.entries(pair).map(([key, value]) => [keyFile(name, key), value]),
  );
  const marker = { name: 'marker', publish: all, subscribe: [], administer: [] };
  shard.configure({
    auth: {
      users: [...shard.settings.auth.users, marker, user],
      tenants: [tenant],
      keys: Object.fromEntries(keys),
    },
  });
  return pairs.marker;
}

async function startMixed(oldRole: string) {
  const shard = await startOldShard();
  const [first, names] = [shard.master.name, shard.followers.map(({ name }) => name)];
  for (const name of names) await replaceWith(shard, name, NEW);
  await until(
    () =>
      shard.record.inSync.length === 3 &&
      shard.followers.every(({ replica }) => replica.version === shard.record.version),
  );
  if (oldRole === 'follower') {
    await shard.killMaster();
    await shard.startMember(first, OLD);
    await until(() => shard.master.output.includes('a member of release 0.1 cannot read this log'));
  }
  return { shard, old: shard.pods.get(first), fresh: shard.pods.get(names[0]) };
}

test.concurrent.for(['master', 'follower'])(
  "a %s of release 0.1.0 takes settings with tenants, and no member gives a tenant's user more than its rights",
  async (oldRole, { expect }) => {
    const { shard, old, fresh } = await startMixed(oldRole);
    await using _ = shard;

    const marker = addTenant(shard);

    for (const pod of [old, fresh]) {
      using added = await shard.connect(pod, { credentials: marker });
      await expect.poll(async () => (await added.send('orders', 0, 'marker')).code).toBe(0);
      using client = await shard.connect(pod);
      expect((await client.send('orders', 0, 'ordinary')).code).toBe(0);
      using shop = await shard.connect(pod, { credentials: SHOP });
      const tries = [
        await shop.send('orders', 0, 'forged'),
        await shop.pull('orders', 0, 0, { consumerGroup: 'shop-spies' }),
        await shop.commit('billing', 'orders', 0, 1),
        await shop.request(RequestCode.deleteTopic, { topic: 'orders' }),
      ];
      expect(
        tries.map(({ code }) => code),
        pod === old ? 'old' : 'new',
      ).toEqual(tries.map(() => ResponseCode.noPermission));
    }
    expect(old.process.exitCode).toBeNull();
    expect(old.output).not.toContain('refused a directive');
  },
);

test.concurrent.for(['master', 'follower'])(
  'no record of a purge or a picked redrive reaches a %s of release 0.1.0',
  async (oldRole, { expect }) => {
    const { shard, old, fresh } = await startMixed(oldRole);
    await using _ = shard;
    using client = await shard.connect();
    using channel = channelTo(fresh);
    for (const body of ['a', 'b']) {
      const offset = logOffsetOf(await client.send('orders', 0, body));
      await client.request(RequestCode.sendBack, { group: 'billing', offset, delayLevel: -1 });
    }
    const [group, before] = ['billing', await digestsOf(join(shard.dataDir(old.name), 'log'))];
    const { topicId = 0 } = await channel.command({ name: 'redrive', group, maxCount: 0 });
    const pick = () => channel.command({ name: 'redrivePicked', group, topicId, offsets: [1] });
    const plan = () => channel.command({ name: 'planPurge', topic: 'orders' });

    if (oldRole === 'master') {
      for (const chore of [pick, plan]) await expect(chore()).rejects.toThrow('still runs release 0.1');
      expect(await client.readQueue('orders', 0)).toEqual(['a', 'b']);
      expect(await channel.command({ name: 'redrive', group, maxCount: 0 })).toMatchObject({ left: 2 });
    } else {
      expect(await pick()).toMatchObject({ count: 1 });
      expect(await channel.command({ ...(await plan()), name: 'purge', topic: 'orders' })).toMatchObject({
        messages: 2,
      });
      // The master copies nothing to such a member, and leaves it out of the set from which masters are elected.
      expect(await digestsOf(join(shard.dataDir(old.name), 'log'))).toEqual(before);
      await expect.poll(() => shard.record.inSync.map(({ name }) => name)).not.toContain(old.name);
    }
    expect(old.process.exitCode).toBeNull();
  },
);
