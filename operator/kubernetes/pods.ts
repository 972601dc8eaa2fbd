import { IMAGE_ROOT, POD_SCRIPT } from '../../runtime/control/lent-runtime.ts';
import { DEFAULT_PORTS } from '../../runtime/control/pod-config.ts';
import { MAX_PROBLEM_LENGTH, type Problem } from '../../runtime/control/report.ts';
import { MAIN_CONTAINER } from '../api/pod-overrides.ts';
import type { Member } from '../platform/platform.ts';
import { COPY_CONTAINER, INSPECT_CONTAINER } from './objects/lending.ts';
import { LABELS } from './objects/metadata.ts';
import type { KubeObject } from './objects/resources.ts';

/**
 * A new pod is normally unschedulable for a while, as its volume or node is created. That counts as a problem only
 * after this long.
 */
const UNSCHEDULABLE_GRACE_MS = 60_000;
const PASSING_STATES = new Set(['ContainerCreating', 'PodInitializing']);
/** Node and the container runtime say these things of an image that lacks the command of Sluice's. */
const NO_RUNTIME = [`Cannot find module '${IMAGE_ROOT}/${POD_SCRIPT}'`, '"node": executable file not found'];

interface Cause {
  readonly reason?: string;
  readonly message?: string;
}

interface ContainerState {
  readonly waiting?: Cause;
  readonly terminated?: Cause & { exitCode: number };
}

interface ContainerStatus {
  readonly name?: string;
  readonly restartCount?: number;
  readonly state?: ContainerState;
  readonly lastState?: ContainerState;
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
  for (const container of [status?.initContainerStatuses ?? [], status?.containerStatuses ?? []].flat()) {
    const found = findImageProblem(container) ?? findWaitingProblem(container);
    if (!found) continue;
    if (container.name !== COPY_CONTAINER) return found;
    return problem(found.reason, `${COPY_CONTAINER}, which runs the operator's image: ${found.message}`);
  }
  return undefined;
}

/** Trying again does not mend an image, so its first failure counts. */
function findImageProblem({ name, state, lastState }: ContainerStatus): Problem | undefined {
  const end = state?.terminated ?? (state?.waiting && lastState?.terminated);
  if (!end?.exitCode) return undefined;
  if (name === INSPECT_CONTAINER)
    return problem('ImageUnusable', `spec.image: ${end.message || describeEnd(end)}`);
  if (name !== MAIN_CONTAINER || !NO_RUNTIME.some((text) => end.message?.includes(text))) return undefined;
  return problem(
    'ImageUnusable',
    "spec.image is not built from Sluice's; any other image runs only as an RpcCluster with spec.module.path, and with no command in its pod template",
  );
}

function findWaitingProblem({ state, lastState }: ContainerStatus): Problem | undefined {
  const { reason, message = '' } = state?.waiting ?? {};
  if (!reason || PASSING_STATES.has(reason)) return undefined;
  const last = reason === 'CrashLoopBackOff' ? lastState?.terminated : undefined;
  return problem(reason, last ? describeEnd(last) : message);
}

function describeEnd({ exitCode, reason, message = '' }: Cause & { exitCode: number }): string {
  return `its process exited with code ${exitCode} (${reason}). ${message}`;
}

export function problem(reason: string, message: string): Problem {
  return { reason, message: message.trim().slice(0, MAX_PROBLEM_LENGTH) };
}
