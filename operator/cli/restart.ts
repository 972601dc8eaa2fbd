import { findCondition, type MemberStatus } from '../api/status.ts';
import { UserError } from '../platform/errors.ts';
import { Members } from './members.ts';
import { say, titleOf } from './output.ts';
import type { PlaceOptions } from './resources.ts';

const MEMBER_LIMIT_MS = 300_000;

export async function restart(name: string, options: PlaceOptions): Promise<void> {
  const members = await Members.find(name, options);
  const isReady = (): boolean => findCondition(members.resource.status, 'Ready')?.status === 'True';
  if (members.resource.kind === 'BrokerCluster' && !isReady())
    throw new UserError(
      `${titleOf(members.resource)} is not Ready, so it may have no member to spare; sluice status says why`,
    );
  const rank = ({ role, ready }: MemberStatus): number => (role === 'master' ? 2 : Number(ready));
  const queue = members.reachable().toSorted((a, b) => rank(a) - rank(b));
  for (const member of queue) {
    const isSameRun = (other: MemberStatus): boolean =>
      other.name === member.name && other.startedAt === member.startedAt;
    const readyBefore = members.status.members?.filter(({ ready }) => ready).length ?? 0;
    say(`${member.name} restarting`);
    await members.restart(member);
    await members.waitUntil(`the successor of ${member.name}`, MEMBER_LIMIT_MS, () => {
      const now = members.status.members ?? [];
      const serving = now.filter((other) => other.ready && !isSameRun(other)).length;
      // A broker's member must be back in sync first. An RpcCluster that was Stalled before the restart may stay so.
      const hasRecovered = members.resource.kind === 'RpcCluster' || isReady();
      return (
        hasRecovered &&
        !now.some((other) => other.ready && isSameRun(other)) &&
        serving >= readyBefore + Number(!member.ready)
      );
    });
  }
  say(`${titleOf(members.resource)} restarted`);
}
