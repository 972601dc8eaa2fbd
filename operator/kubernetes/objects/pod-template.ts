import type { V1Container, V1PodSpec, V1SecurityContext, V1Volume } from '@kubernetes/client-node';
import { IMAGE_ROOT, POD_SCRIPT } from '../../../runtime/control/lent-runtime.ts';
import { BROKER_NODE_FLAGS, DEFAULT_PORTS, POD_ENV, TLS_FILES } from '../../../runtime/control/pod-config.ts';
import type { Cluster } from '../../api/kinds.ts';
import { DRAIN_SECONDS, MAIN_CONTAINER } from '../../api/pod-overrides.ts';
import { digest } from '../../platform/identity.ts';
import type { GroupPlan } from '../../platform/platform.ts';
import { keysSecretOf } from '../../platform/pod-config.ts';
import { buildResources, type LimitRange } from './compute.ts';
import { CONFIG_DIR, CONFIG_FILE, type GroupFiles, POD_FOLDERS } from './config-maps.ts';
import { lendRuntime, namesImage } from './lending.ts';
import { LABELS, type Labels, labelsOf } from './metadata.ts';
import { applyOverrides, type Plain } from './overrides.ts';
import { buildSpreading } from './placement.ts';
import { portName } from './ports.ts';

export const DATA_VOLUME = 'data';

/** This is the id of the user and the group in Sluice's image. */
const IMAGE_ID = 1000;
const OWNER_AND_GROUP_READ = 0o440;

export interface PodTemplate {
  readonly metadata: { readonly labels: Labels; readonly annotations?: Labels };
  readonly spec: V1PodSpec;
}

/** A pod's spec depends on these facts besides its resource. */
export interface PodEnvironment {
  readonly defaultImage: string;
  /** OpenShift gives each pod a user and a volume group from its namespace's range, and refuses any other. */
  readonly assignsIds: boolean;
  readonly limitRanges: readonly LimitRange[];
}

interface Mount extends Pick<V1Volume, 'name' | 'emptyDir' | 'configMap' | 'secret'> {
  readonly mountPath: string;
}

/**
 * Builds a template that passes the `restricted` Pod Security profile. Its revision covers everything that a running
 * pod cannot change.
 */
export function buildPodTemplate(
  cluster: Cluster,
  plan: GroupPlan,
  files: GroupFiles,
  environment: PodEnvironment,
): PodTemplate {
  const labels = labelsOf(cluster, plan.name);
  const mounts = buildMounts(cluster, plan, files);
  const { metadata: given, spec: overrides } = cluster.spec.podTemplate ?? {};
  const base: V1PodSpec = {
    automountServiceAccountToken: false,
    enableServiceLinks: false,
    securityContext: {
      runAsNonRoot: true,
      // Kubernetes gives this group every file of a volume, so that one user can write files that another created.
      fsGroup: environment.assignsIds ? undefined : IMAGE_ID,
      seccompProfile: { type: 'RuntimeDefault' },
    },
    ...buildSpreading(cluster, labels),
    containers: [buildContainer(cluster, plan, mounts, environment)],
    volumes: mounts.map(({ name, emptyDir, configMap, secret }) => ({ name, emptyDir, configMap, secret })),
  };
  const merged = applyOverrides(base, overrides);
  const withIds = environment.assignsIds ? merged : withUsers(merged, cluster);
  const spec = lendRuntime(withIds, cluster, environment.defaultImage);
  const env = plan.workload.kind === 'RpcCluster' && plan.workload.envFingerprint;
  const revision = digest([spec, given, plan.tls.ca, env]);
  return {
    metadata: { ...given, labels: { ...given?.labels, ...labels, [LABELS.revision]: revision } },
    spec,
  };
}

/**
 * Sets a numeric user for other images than the operator's, because `runAsNonRoot` refuses an image whose user is root
 * or a name.
 */
function withUsers(pod: Plain<V1PodSpec>, cluster: Cluster): V1PodSpec {
  const { runAsUser, runAsGroup = IMAGE_ID, runAsNonRoot } = pod.securityContext ?? {};
  if (runAsUser !== undefined || !runAsNonRoot) return pod;
  const withUser = (container: Plain<V1Container>): V1Container => {
    if (container.name === MAIN_CONTAINER && !namesImage(cluster)) return container;
    const own: Plain<V1SecurityContext> | undefined = container.securityContext;
    return { ...container, securityContext: { runAsUser: IMAGE_ID, runAsGroup, ...own } };
  };
  return {
    ...pod,
    containers: pod.containers.map(withUser),
    initContainers: pod.initContainers?.map(withUser),
  };
}

function buildContainer(
  cluster: Cluster,
  plan: GroupPlan,
  mounts: Mount[],
  { defaultImage, limitRanges }: PodEnvironment,
): V1Container {
  const isBroker = cluster.kind === 'BrokerCluster';
  const probe = (path: string): object => ({
    httpGet: { path, port: portName(cluster, 'probes') },
    timeoutSeconds: 3,
  });
  return {
    name: MAIN_CONTAINER,
    image: cluster.spec.image ?? defaultImage,
    command: ['node', ...(isBroker ? BROKER_NODE_FLAGS : []), `${IMAGE_ROOT}/${POD_SCRIPT}`],
    envFrom: isBroker ? undefined : cluster.spec.envFrom,
    env: [
      ...((!isBroker && cluster.spec.env) || []),
      { name: POD_ENV.configPath, value: `${CONFIG_DIR}/${CONFIG_FILE}` },
      { name: POD_ENV.memberName, valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } },
    ],
    ports: plan.listeners.map((listener) => ({
      name: portName(cluster, listener),
      containerPort: DEFAULT_PORTS[listener],
    })),
    resources: buildResources(cluster, limitRanges),
    readinessProbe: { ...probe('/readyz'), periodSeconds: 1 },
    livenessProbe: { ...probe('/healthz'), periodSeconds: 10, failureThreshold: 6 },
    lifecycle: { preStop: { sleep: { seconds: DRAIN_SECONDS } } },
    terminationMessagePolicy: 'FallbackToLogsOnError',
    securityContext: {
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      capabilities: { drop: ['ALL'] },
    },
    volumeMounts: [
      ...mounts.map(({ name, mountPath }) => ({ name, mountPath })),
      ...(isBroker ? [{ name: DATA_VOLUME, mountPath: POD_FOLDERS.dataDir }] : []),
    ],
  };
}

function buildMounts(
  cluster: Cluster,
  { tls, workload }: GroupPlan,
  { config, module }: GroupFiles,
): Mount[] {
  const secret = { defaultMode: OWNER_AND_GROUP_READ };
  const items = Object.values(TLS_FILES).map((key) => ({ key, path: key }));
  const mounts: Mount[] = [
    { name: 'tmp', mountPath: '/tmp', emptyDir: {} },
    { name: 'config', mountPath: CONFIG_DIR, configMap: { name: config.metadata.name } },
    { name: 'tls', mountPath: POD_FOLDERS.tlsDir, secret: { ...secret, secretName: tls.secretName, items } },
  ];
  if (module) {
    mounts.push({
      name: 'module',
      mountPath: POD_FOLDERS.moduleDir,
      configMap: { name: module.metadata.name },
    });
  }
  const mountSecret = (name: string, mountPath: string, secretName: string | undefined): void => {
    if (secretName) mounts.push({ name, mountPath, secret: { ...secret, secretName } });
  };
  mountSecret('keys', POD_FOLDERS.keysDir, keysSecretOf(workload));
  if (cluster.kind === 'RpcCluster')
    mountSecret('tokens', POD_FOLDERS.tokensDir, cluster.spec.auth?.secretName);
  mountSecret('server-tls', POD_FOLDERS.serverTlsDir, cluster.spec.tls?.secretName);
  return mounts;
}
