import { DEFAULT_PORTS } from '../../runtime/control/pod-config.ts';
import { MAX_PROBLEM_LENGTH, type Problem } from '../../runtime/control/report.ts';
import type { Member } from '../platform/platform.ts';
import { LABELS } from './objects/metadata.ts';
import type { KubeObject } from './objects/resources.ts';

/**
 * A new pod is normally unschedulable for a while, as its volume or node is created. That counts as a problem only
 * after this long.
 */
const UNSCHEDULABLE_GRACE_MS = 60_000;
const PASSING_STATES = new Set(['ContainerCreating', 'PodInitializing']);

interface Cause {
  readonly reason?: string;
  readonly message?: string;
}

interface ContainerStatus {
  readonly state?: { readonly waiting?: Cause };
  readonly lastState?: { readonly terminated?: Cause & { exitCode: number } };
}

export interface Pod extends KubeObject {
  readonly spec?: { readonly nodeName?: string };
  readonly status?: {
    readonly phase?: string;
    readonly podIP?: string;
    readonly conditions?: readonly (Cause & { type: string; status: string; lastTransitionTime?: string })[];
    readonly containerStatuses?: readonly ContainerStatus[];
    readonly initContainerStatuses?: readonly ContainerStatus[];
  };
}

export function trimPod({ metadata, spec, status }: Pod): Pod {
  return { metadata, spec: { nodeName: spec?.nodeName }, status };
}

/** An evicted pod lingers in the API, though its address may be another's by now. */
export function hasEnded({ status }: Pod): boolean {
  return status?.phase === 'Failed' || status?.phase === 'Succeeded';
}

export function toMember(pod: Pod, nowMs: number): Member {
  const { name, labels = {}, deletionTimestamp } = pod.metadata;
  return {
    name,
    group: labels[LABELS.group] ?? '',
    revision: labels[LABELS.revision] ?? '',
    host: pod.status?.podIP,
    node: pod.spec?.nodeName,
    ports: DEFAULT_PORTS,
    ready: pod.status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True') ?? false,
    terminating: deletionTimestamp !== undefined,
    problem: findSchedulingProblem(pod, nowMs) ?? findContainerProblem(pod),
  };
}

export function findSchedulingProblem({ status }: Pod, nowMs: number): Problem | undefined {
  const refusal = status?.conditions?.find((it) => it.type === 'PodScheduled' && it.status === 'False');
  if (!refusal || nowMs - Date.parse(refusal.lastTransitionTime ?? '') < UNSCHEDULABLE_GRACE_MS)
    return undefined;
  return problem('Unschedulable', refusal.message ?? 'no node can take it');
}

function findContainerProblem({ status }: Pod): Problem | undefined {
  for (const { state, lastState } of [
    status?.initContainerStatuses ?? [],
    status?.containerStatuses ?? [],
  ].flat()) {
    const { reason, message = '' } = state?.waiting ?? {};
    if (!reason || PASSING_STATES.has(reason)) continue;
    const last = reason === 'CrashLoopBackOff' ? lastState?.terminated : undefined;
    if (!last) return problem(reason, message);
    return problem(
      reason,
      `its process exited with code ${last.exitCode} (${last.reason}). ${last.message ?? ''}`,
    );
  }
  return undefined;
}

export function problem(reason: string, message: string): Problem {
  return { reason, message: message.trim().slice(0, MAX_PROBLEM_LENGTH) };
}
