import type { BrokerClusterStatus } from '../api/status.ts';
import { rankForPromotion } from '../failover/election.ts';
import { UserError } from '../platform/errors.ts';
import { groupOfMember } from '../platform/identity.ts';
import { Members } from './members.ts';
import { say, table } from './output.ts';
import type { PlaceOptions } from './resources.ts';

const LIMIT_MS = 30_000;

export interface PromoteOptions extends PlaceOptions {
  readonly shard?: string;
  readonly member?: string;
  readonly acceptDataLoss?: boolean;
}

export async function promote(name: string, options: PromoteOptions): Promise<void> {
  const members = await Members.find(name, options, 'BrokerCluster');
  const shard = members.shard(options.shard ?? (options.member && groupOfMember(options.member)));
  const disks = rankForPromotion(await members.positions(shard.name));
  const serving = disks.find(({ role }) => role === 'Master');
  if (serving)
    throw new UserError(
      `${serving.name} is the master of ${shard.name}; sluice switchover moves it with no loss`,
    );
  const chosen = disks.find((disk) => disk.name === (options.member ?? disk.name));
  if (!chosen)
    throw new UserError(
      `the members of ${shard.name} that are in reach and can read their logs are: ${disks.map((disk) => disk.name).join(', ') || 'none'}`,
    );

  const { minInSync = 1 } = members.status as BrokerClusterStatus;
  if (disks.length < minInSync)
    throw new UserError(
      `a master needs ${minInSync} members and ${disks.length} can be reached; first bring one back, or lower spec.replication.minInSync`,
    );

  say(
    table([
      ['MEMBER', 'LAST EPOCH', 'LOG END'],
      ...disks.map((disk) => [disk.name, disk.lastEpoch, disk.endOffset]),
    ]),
  );
  for (const { name: member } of disks.filter(({ logDefect }) => logDefect === 'NoState'))
    say(`the log of ${member} lacks its start, so promoting it would begin an empty shard`);
  for (const { name: member } of disks.filter(({ logDefect }) => logDefect === 'Incomplete'))
    say(
      `${member} was still copying older messages, so promoting it would lose those that no other member has`,
    );
  if (!options.acceptDataLoss) {
    throw new UserError(
      `promoting ${chosen.name} discards, on every member, all that is past the end of its log, acknowledged or not. ` +
        `${shard.inSync.join(', ') || 'Another disk'} may hold more. To go on, give --accept-data-loss`,
    );
  }
  await members.command(
    members.reachable().find((member) => member.name === chosen.name)!,
    { name: 'promote' },
  );
  await members.waitUntil(`a master of ${shard.name}`, LIMIT_MS, () => {
    const { master, epoch } = members.shard(shard.name);
    return master !== undefined && (master !== shard.master || epoch !== shard.epoch);
  });
  const { master, epoch, forcedPromotion } = members.shard(shard.name);
  const how =
    forcedPromotion?.epoch === epoch ? 'by force, which its BrokerShard records' : 'by a safe election';
  say(`${master} is the master of ${shard.name}, ${how}`);
}
