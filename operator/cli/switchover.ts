import { UserError } from '../platform/errors.ts';
import { groupOfMember } from '../platform/identity.ts';
import { Members } from './members.ts';
import { say } from './output.ts';
import type { PlaceOptions } from './resources.ts';

const LIMIT_MS = 30_000;

export interface SwitchoverOptions extends PlaceOptions {
  readonly shard?: string;
  readonly to?: string;
}

export async function switchover(name: string, options: SwitchoverOptions): Promise<void> {
  const { to } = options;
  const members = await Members.find(name, options, 'BrokerCluster');
  const { name: shard, master, inSync, epoch } = members.shard(options.shard ?? (to && groupOfMember(to)));
  if (to !== undefined && to === master) return say(`${to} is already the master of ${shard}`);
  const candidates = inSync.filter((member) => member !== master);
  if (candidates.length === 0)
    throw new UserError(`${shard} has no other member in sync, so nothing can take over`);
  if (to !== undefined && !candidates.includes(to))
    throw new UserError(`--to: the members that can take over are ${candidates.join(', ')}`);

  await members.command(members.masterOf(shard), { name: 'stepDown', to, isLeaving: false });
  await members.waitUntil(`a new master of ${shard}`, LIMIT_MS, () => {
    const now = members.shard(shard);
    return now.epoch > epoch && now.master !== undefined;
  });
  const successor = members.shard(shard).master;
  if (successor === master || successor !== (to ?? successor))
    throw new UserError(`the election went another way: ${successor} is the master of ${shard}`);
  say(`${successor} is the master of ${shard}, in place of ${master}`);
}
