import type {
  V1Affinity,
  V1Container,
  V1PodSecurityContext,
  V1PodSpec,
  V1SecurityContext,
  V1Volume,
} from '@kubernetes/client-node';
import { MAIN_CONTAINER, type PodOverrides } from '../../api/pod-overrides.ts';

/** This is the plain-object form of a model, which the library declares as a class. */
export type Plain<Model> = { [Field in keyof Model]: Model[Field] };

export function applyOverrides(
  spec: Plain<V1PodSpec>,
  overrides: PodOverrides['spec'] = {},
): Plain<V1PodSpec> {
  const { volumes = [], ...replacing } = overrides as Partial<V1PodSpec>;
  const withRoot = (container: Plain<V1Container>): Plain<V1Container> => ({
    ...container,
    securityContext: allowRoot(container.securityContext, replacing.securityContext),
  });
  const containers = replacing.containers?.map(withRoot) ?? [];
  const [main] = spec.containers as [Plain<V1Container>];
  const changes: Plain<V1Container> | undefined = containers.find(({ name }) => name === MAIN_CONTAINER);
  const joined = <T>(ours: T[] = [], theirs: T[] = []): T[] => ours.concat(theirs);
  const env = joined(main.env, changes?.env);
  const capabilities = merged(main.securityContext?.capabilities, changes?.securityContext?.capabilities);
  const ours: Plain<V1SecurityContext> | undefined = escalates(changes?.securityContext)
    ? merged(main.securityContext, { allowPrivilegeEscalation: true })
    : main.securityContext;
  return {
    ...spec,
    ...replacing,
    affinity: mergedAffinity(spec.affinity, replacing.affinity),
    securityContext: merged(spec.securityContext, allowRoot(replacing.securityContext, undefined)),
    initContainers: replacing.initContainers?.map(withRoot),
    containers: [
      {
        ...main,
        ...changes,
        // A server-side apply refuses a name that comes twice.
        env: env.filter((variable) => variable === env.findLast(({ name }) => name === variable.name)),
        volumeMounts: joined(main.volumeMounts, changes?.volumeMounts),
        securityContext: { ...merged(ours, changes?.securityContext), capabilities },
      },
      ...containers.filter((container) => container !== changes),
    ],
    volumes: joined<V1Volume>(spec.volumes, volumes),
  };
}

function merged<T extends object>(ours: T | undefined, theirs: T | undefined): Plain<T> | undefined {
  return ours && theirs ? { ...ours, ...theirs } : (ours ?? theirs);
}

function mergedAffinity(
  ours: V1Affinity | undefined,
  theirs: V1Affinity | undefined,
): V1Affinity | undefined {
  const preferred = [ours, theirs].flatMap(
    (it) => it?.podAntiAffinity?.preferredDuringSchedulingIgnoredDuringExecution ?? [],
  );
  if (preferred.length === 0) return theirs;
  const podAntiAffinity = merged(theirs?.podAntiAffinity, {
    preferredDuringSchedulingIgnoredDuringExecution: preferred,
  });
  return merged(theirs, { podAntiAffinity });
}

/** Tells whether a container asks for rights that Kubernetes refuses while `allowPrivilegeEscalation` is false. */
function escalates(context: V1SecurityContext | undefined): boolean {
  const added = context?.capabilities?.add;
  return context?.privileged === true || (Array.isArray(added) && added.includes('CAP_SYS_ADMIN'));
}

/** Lifts the default `runAsNonRoot` where the user asks to run as root, unless the user's own pod template sets it. */
function allowRoot<T extends Pick<V1SecurityContext, 'runAsUser' | 'runAsNonRoot'>>(
  context: T | undefined,
  pod: V1PodSecurityContext | undefined,
): Plain<T> | undefined {
  return context?.runAsUser === 0 && !pod?.runAsNonRoot ? { runAsNonRoot: false, ...context } : context;
}
