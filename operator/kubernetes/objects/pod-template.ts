import type { V1Container, V1PodSpec, V1ResourceRequirements, V1Volume } from '@kubernetes/client-node';
import { DEFAULT_PORTS, POD_ENV, TLS_FILES } from '../../../runtime/control/pod-config.ts';
import type { Cluster } from '../../api/kinds.ts';
import { DRAIN_SECONDS, MAIN_CONTAINER } from '../../api/pod-overrides.ts';
import { parseQuantity } from '../../api/units.ts';
import { digest } from '../../platform/identity.ts';
import type { GroupPlan } from '../../platform/platform.ts';
import { keysSecretOf } from '../../platform/pod-config.ts';
import { CONFIG_DIR, CONFIG_FILE, type GroupFiles, POD_FOLDERS } from './config-maps.ts';
import { LABELS, type Labels, labelsOf } from './metadata.ts';
import { applyOverrides } from './overrides.ts';
import { portName } from './service.ts';

export const DATA_VOLUME = 'data';

const USER_ID = 1000;
const OWNER_AND_GROUP_READ = 0o440;

export interface PodTemplate {
  readonly metadata: { readonly labels: Labels; readonly annotations?: Labels };
  readonly spec: V1PodSpec;
}

interface Mount extends Pick<V1Volume, 'name' | 'emptyDir' | 'configMap' | 'secret'> {
  readonly mountPath: string;
}

/** Passes the `restricted` Pod Security profile. Its revision covers all that a pod cannot change live. */
export function buildPodTemplate(
  cluster: Cluster,
  plan: GroupPlan,
  files: GroupFiles,
  defaultImage: string,
): PodTemplate {
  const labels = labelsOf(cluster, plan.name);
  const mounts = buildMounts(cluster, plan, files);
  const { metadata: given, spec: overrides } = cluster.spec.podTemplate ?? {};
  const base: V1PodSpec = {
    automountServiceAccountToken: false,
    enableServiceLinks: false,
    securityContext: {
      runAsNonRoot: true,
      runAsUser: USER_ID,
      runAsGroup: USER_ID,
      fsGroup: USER_ID,
      fsGroupChangePolicy: 'OnRootMismatch',
      seccompProfile: { type: 'RuntimeDefault' },
    },
    topologySpreadConstraints: ['kubernetes.io/hostname', 'topology.kubernetes.io/zone'].map(
      (topologyKey) => ({
        topologyKey,
        maxSkew: 1,
        whenUnsatisfiable: 'ScheduleAnyway',
        labelSelector: { matchLabels: labels },
      }),
    ),
    containers: [buildContainer(cluster, plan, mounts, defaultImage)],
    volumes: mounts.map(({ name, emptyDir, configMap, secret }) => ({ name, emptyDir, configMap, secret })),
  };
  const spec = applyOverrides(base, overrides);
  const env = plan.workload.kind === 'RpcCluster' && plan.workload.envFingerprint;
  const revision = digest([spec, given, plan.tls.ca, env]);
  return {
    metadata: { ...given, labels: { ...given?.labels, ...labels, [LABELS.revision]: revision } },
    spec,
  };
}

function buildContainer(
  cluster: Cluster,
  plan: GroupPlan,
  mounts: Mount[],
  defaultImage: string,
): V1Container {
  const isBroker = cluster.kind === 'BrokerCluster';
  const probe = (path: string): object => ({
    httpGet: { path, port: portName('probes') },
    timeoutSeconds: 3,
  });
  return {
    name: MAIN_CONTAINER,
    image: cluster.spec.image ?? defaultImage,
    command: ['node', '/app/dist/runtime/main.js'],
    envFrom: isBroker ? undefined : cluster.spec.envFrom,
    env: [
      ...((!isBroker && cluster.spec.env) || []),
      { name: POD_ENV.configPath, value: `${CONFIG_DIR}/${CONFIG_FILE}` },
      { name: POD_ENV.memberName, valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } },
    ],
    ports: plan.listeners.map((listener) => ({
      name: portName(listener),
      containerPort: DEFAULT_PORTS[listener],
    })),
    resources: buildResources(cluster),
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

function buildResources({ spec: { resources = {} } }: Cluster): V1ResourceRequirements {
  const spell = (amounts: [string, string | number][]): Record<string, string> =>
    Object.fromEntries(amounts.map(([name, amount]) => [name, String(amount)]));
  // A limit of 0 is none, but Kubernetes would refuse any request above it.
  const limits = Object.entries(resources.limits ?? {}).filter(([, amount]) => parseQuantity(amount) > 0);
  return { requests: spell(Object.entries(resources.requests ?? {})), limits: spell(limits) };
}
