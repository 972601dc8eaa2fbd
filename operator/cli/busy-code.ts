import { BusyCode } from '../../runtime/control/profile.ts';
import { messageOf } from '../platform/errors.ts';
import type { Cause } from '../tuning/finding.ts';
import type { ClusterExplanation } from './inspect.ts';
import type { Members } from './members.ts';

const CAUSES_IN_CODE = new Set<Cause>(['Cpu', 'Workers', 'Spinning']);
const ANSWER_TIMEOUT_MS = 5000;

/** Adds what the workers are running, if they are the limit or one is stuck. Only the first such member is asked. */
export async function withBusyCode(members: Members, found: ClusterExplanation): Promise<ClusterExplanation> {
  const { member: name } = found.findings.find(({ cause }) => CAUSES_IN_CODE.has(cause)) ?? {};
  const member = members.status.members?.find((it) => it.name === name);
  if (!member || members.resource.kind !== 'RpcCluster') return found;
  try {
    const answer = BusyCode.array().parse(
      await members.command(member, { name: 'busyCode' }, ANSWER_TIMEOUT_MS),
    );
    return { ...found, busyCode: answer.map((it) => ({ member: member.name, ...it })) };
  } catch (error) {
    return { ...found, doubts: [...found.doubts, `the busy code is not known (${messageOf(error)})`] };
  }
}
