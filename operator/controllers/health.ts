import type { MemberView } from '../control/live-cluster.ts';
import type { ShardState } from '../failover/driver.ts';
import { memberNames } from '../platform/identity.ts';
import type { GroupState } from '../platform/platform.ts';
import { judgeRollback } from './mixed-releases.ts';
import { findSendFault, hasServingMaster } from './shard-writes.ts';
import { ready, reconciling, stalled, type Verdict } from './verdict.ts';

export interface GroupView {
  readonly name: string;
  readonly replicas: number;
  readonly state: GroupState;
  readonly members: readonly MemberView[];
}

export function isServing(member: MemberView): boolean {
  return member.ready && !member.terminating && member.report?.ready === true;
}

export function judgeServers(group: GroupView): Verdict {
  const { replicas, state, members } = group;
  const serving = members.filter(isServing).length;
  const problem = findProblem(group);
  if (problem) {
    // A member whose workers keep crashing stays ready, and may be answering no call.
    const sound = members.filter((it) => isServing(it) && it.report?.problem?.reason !== 'Errored').length;
    return sound > 0 ? { ...problem, message: `${problem.message} (${sound} still serving)` } : problem;
  }
  const outdated = outdatedMembers(group);
  if (outdated.length > 0) return reconciling('RollingOut', `replacing ${names(outdated)}`);
  if (Math.min(serving, state.available) < replicas) return waitForMembers(group);
  return ready('Serving', `${serving} of ${replicas} members are serving${upgradeNote(state)}`);
}

export function judgeHibernation({ members }: GroupView): Verdict {
  return members.length > 0
    ? reconciling('Hibernating', `waiting for ${names(members)} to stop`)
    : ready('Hibernated', 'spec.hibernated is set, so no member runs');
}

function upgradeNote({ awaitsUpgrade }: GroupState): string {
  return awaitsUpgrade ? "; it waits its turn for the new operator's pod spec" : '';
}

export function judgeShard(group: GroupView, shard: ShardState): Verdict {
  const { record, routedTo } = shard;
  const sendFault = findSendFault(shard, group.members);
  if (sendFault) return stalled(sendFault.reason, sendFault.message);
  const problem = judgeRollback(group.members, group.state.revision, shard) ?? findProblem(group);
  if (!record || !hasServingMaster(shard)) {
    const outage = explainOutage(group.name, shard);
    return problem ? worstOf([problem, outage]) : outage;
  }
  if (problem)
    return { ...problem, message: `${problem.message} (${describeWhatGoesOn(problem, group.name)})` };

  const inSync = record.inSync.map(({ name }) => name);
  const summary = `${group.name} takes writes at ${routedTo}, with ${inSync.length} of ${group.replicas} members in sync`;
  const outdated = outdatedMembers(group);
  const behind = memberNames(group.name, group.replicas).filter((name) => !inSync.includes(name));
  if (behind.length > 0) {
    const next = outdated.length > 0 ? `, before replacing ${names(outdated)}` : '';
    return reconciling(
      next ? 'RollingOut' : 'Degraded',
      `${summary}; waiting for ${behind.join(', ')} to catch up${next}`,
    );
  }
  // A member that is shutting down can join the in-sync set again until it is gone.
  if (Math.max(inSync.length, group.members.length) > group.replicas)
    return reconciling('ScalingDown', `${group.name} takes writes, and is letting members go`);
  if (Math.min(group.members.filter(isServing).length, group.state.available) < group.replicas) {
    const waiting = waitForMembers(group);
    return { ...waiting, message: `${group.name} takes writes; ${waiting.message}` };
  }
  if (outdated.length === 0) return ready('Serving', summary + upgradeNote(group.state));
  return reconciling('RollingOut', `${summary}; replacing ${names(outdated)} one at a time, the master last`);
}

function describeWhatGoesOn({ reason }: Verdict, shard: string): string {
  if (reason === 'StateFull') return 'plain sends to existing topics go on';
  return `${shard} is still taking writes${reason === 'StorageFull' ? ' on its other members' : ''}`;
}

/**
 * Returns the verdict that most needs attention. Its message lists the other faults too, so that none hides another.
 */
export function worstOf(verdicts: readonly Verdict[]): Verdict {
  const rank = ({ phase }: Verdict): number => ['Ready', 'Reconciling', 'Stalled'].indexOf(phase);
  const [worst, ...others] = verdicts.toSorted((a, b) => rank(b) - rank(a));
  const told = [worst!, ...others.filter(({ phase }) => phase !== 'Ready')];
  return { ...worst!, message: told.map(({ message }) => message).join('; ') };
}

function explainOutage(name: string, { record, waiting, failure, writable }: ShardState): Verdict {
  const outage = `${name} takes no writes`;
  if (failure) return reconciling('FailoverBlocked', `${outage}: ${failure}`);
  if (waiting?.reason === 'MasterUnreachable')
    return reconciling(waiting.reason, `it is not known whether ${name} takes writes: ${waiting.message}`);
  if (waiting) {
    const isSetLost = waiting.reason === 'NoSafeCandidate' && record?.inSync.length === 0;
    const judge = waiting.needsPerson || isSetLost ? stalled : reconciling;
    return judge(waiting.reason, `${outage}: ${waiting.message}`);
  }
  if (!record?.master) return reconciling('Electing', `${outage}: electing a master`);
  if (writable) return reconciling('Routing', `${outage}: pointing its address at ${record.master.name}`);
  return reconciling('WaitingForReplicas', `${outage}: ${record.master.name} has too few replicas in sync`);
}

/**
 * Finds a problem of the group. Members of an earlier revision are ignored, since they say nothing about the present
 * spec.
 */
function findProblem({ state, members }: GroupView): Verdict | undefined {
  if (state.problem) return stalled(state.problem.reason, state.problem.message);
  for (const member of members) {
    const problem = member.report?.problem ?? member.problem;
    if (problem && !member.terminating && member.revision === state.revision) {
      return stalled(problem.reason, `${member.name}: ${problem.message}`);
    }
  }
  return undefined;
}

export function outdatedMembers({ state, members }: GroupView): MemberView[] {
  return members.filter((member) => !member.terminating && member.revision !== state.revision);
}

function waitForMembers({ replicas, state, members }: GroupView): Verdict {
  const unreachable = members.find((member) => member.ready && !member.terminating && member.linkFailure);
  if (unreachable) {
    return reconciling(
      'MemberUnreachable',
      `the operator cannot reach the control port of ${unreachable.name}: ${unreachable.linkFailure}`,
    );
  }
  const missing = replicas - Math.min(members.filter(isServing).length, state.available);
  const silent = members.filter((member) => member.ready && !member.terminating && !member.report);
  const note = silent.length > 0 ? `; no report comes from ${names(silent)}` : '';
  return reconciling(
    'WaitingForMembers',
    `waiting for ${missing} of ${replicas} members to be reported ready${note}`,
  );
}

function names(members: readonly MemberView[]): string {
  return members.map(({ name }) => name).join(', ');
}
