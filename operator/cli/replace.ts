import { disksToFence } from '../../runtime/control/shard.ts';
import { UserError } from '../platform/errors.ts';
import { groupOfMember, memberNames } from '../platform/identity.ts';
import { confirm } from './confirm.ts';
import { Members } from './members.ts';
import { say } from './output.ts';
import type { PlaceOptions } from './resources.ts';

const START_LIMIT_MS = 300_000;

export interface ReplaceOptions extends PlaceOptions {
  readonly yes?: boolean;
  readonly acceptDataLoss?: boolean;
}

export async function replace(name: string, member: string, options: ReplaceOptions): Promise<void> {
  const members = await Members.find(name, options, 'BrokerCluster');
  const known = members.shards.flatMap((it) => memberNames(it.name, it.replicas));
  if (!known.includes(member))
    throw new UserError(`"${member}" is no member; use one of ${known.join(', ')}`);
  await checkSafety(members, member, options);
  await confirm(`Delete the volume of ${member}, and start it again with an empty one?`, options);
  // The user may have taken long to confirm, so the check is made again.
  if (!options.yes) await checkSafety(members, member, options);

  const before = members.status.members?.find((it) => it.name === member);
  await members.discard(member, before?.pid);
  say(`${member} has lost its volume, and is starting again`);
  await members.waitUntil(`the successor of ${member}`, START_LIMIT_MS, () =>
    (members.status.members ?? []).some(
      (it) => it.name === member && it.startedAt && it.startedAt !== before?.startedAt,
    ),
  );
  say(`${member} runs, and copies the log from the master; sluice status shows when it is in sync`);
}

/** A status may be stale, and a name may have got a new disk, so the members are asked what they hold. */
async function checkSafety(
  members: Members,
  member: string,
  { acceptDataLoss }: ReplaceOptions,
): Promise<void> {
  await members.refresh();
  const { name: shard, inSync } = members.shard(groupOfMember(member));
  const positions = await members.positions(shard);
  if (positions.some(({ name, role }) => name === member && role === 'Master'))
    throw new UserError(`${member} is the master of ${shard}; move that first with sluice switchover`);
  const others = positions.filter(
    ({ name, isInSync }) => name !== member && isInSync && inSync.includes(name),
  );
  const needed = Math.max(1, ...others.map(({ quorum }) => disksToFence({ inSync, quorum })));
  if (acceptDataLoss || others.length >= needed) return;
  const few =
    others.length === 0
      ? `no other in-sync member of ${shard} is`
      : `too few other in-sync members of ${shard} are`;
  throw new UserError(
    `${few} in reach, so the volume of ${member} may hold the only copy of acknowledged messages. If it is gone for good, give --accept-data-loss`,
  );
}
