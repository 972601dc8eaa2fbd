// An application's own image has no runtime, so two init containers lend it one. Nothing outside an image can tell
// what is in it, so the second looks from inside, and chooses what the main container runs.
import { posix } from 'node:path';
import type { V1Container, V1PodSpec } from '@kubernetes/client-node';
import { IMAGE_ROOT, LENT, LENT_DIR } from '../../../runtime/control/lent-runtime.ts';
import type { Cluster } from '../../api/kinds.ts';
import { MAIN_CONTAINER } from '../../api/pod-overrides.ts';
import type { Plain } from './overrides.ts';

export const COPY_CONTAINER = 'sluice-copy';
export const INSPECT_CONTAINER = 'sluice-inspect';
const VOLUME = 'sluice-runtime';
const SCRIPTS = 'dist/runtime/lending';
/** These are meant for the application's Node, and may load code that only it can run. */
const PRELOADS = ['NODE_OPTIONS', 'LD_PRELOAD'];

const lent = (...path: string[]): string => posix.join(LENT_DIR, ...path);

/** Returns the main container as the pod template gives it. */
export function givenContainer({ spec }: Cluster): Plain<V1Container> | undefined {
  return spec.podTemplate?.spec?.containers?.find(({ name }) => name === MAIN_CONTAINER);
}

export function namesImage(cluster: Cluster): boolean {
  return Boolean(cluster.spec.image ?? givenContainer(cluster)?.image);
}

/**
 * Changes only a pod whose code is in an image of its own. Beside any other module, `spec.image` pins a release of
 * Sluice, and a pod template's command says that the image has all that it needs.
 */
export function lendRuntime(pod: Plain<V1PodSpec>, cluster: Cluster, sluiceImage: string): V1PodSpec {
  const modulePath = cluster.kind === 'RpcCluster' && cluster.spec.module.path;
  if (!modulePath || !namesImage(cluster) || givenContainer(cluster)?.command) return pod;
  const [main, ...sidecars] = pod.containers as [Plain<V1Container>, ...V1Container[]];
  const { image, imagePullPolicy, workingDir, envFrom, env = [], volumeMounts = [] } = main;
  const mount = { name: VOLUME, mountPath: LENT_DIR };
  // With the main container's resources, the init containers change neither the pod's requests nor its QoS class.
  const { resources, securityContext } = main;
  const shared = { resources, securityContext, terminationMessagePolicy: 'FallbackToLogsOnError' };
  const given: Plain<V1Container> | undefined = pod.initContainers?.find((it) => it.name === COPY_CONTAINER);
  const copy: V1Container = {
    ...shared,
    name: COPY_CONTAINER,
    image: sluiceImage,
    command: ['node', posix.join(IMAGE_ROOT, SCRIPTS, 'copy-main.js')],
    volumeMounts: [mount],
    ...given,
    securityContext,
  };
  const inspect: V1Container = {
    ...shared,
    name: INSPECT_CONTAINER,
    image,
    imagePullPolicy,
    workingDir,
    command: [lent(LENT.node), lent(LENT.package, SCRIPTS, 'choose-main.js'), modulePath],
    envFrom,
    env: [
      ...env.filter(({ name }) => !PRELOADS.includes(name)),
      ...PRELOADS.map((name) => ({ name, value: '' })),
    ],
    volumeMounts: [...volumeMounts, mount],
  };
  const lentMain: V1Container = {
    ...main,
    command: [lent(LENT.chosenNode), lent(LENT.chosenScript)],
    volumeMounts: [...volumeMounts, { ...mount, readOnly: true }],
  };
  return {
    ...pod,
    // The user's come first, since they may put the module in place.
    initContainers: [...(pod.initContainers ?? []).filter((it) => it !== given), copy, inspect],
    containers: [lentMain, ...sidecars],
    volumes: [...(pod.volumes ?? []), { name: VOLUME, emptyDir: {} }],
  };
}
