import type {
  V1Affinity,
  V1Container,
  V1PodSpec,
  V1SecurityContext,
  V1Volume,
} from '@kubernetes/client-node';
import { MAIN_CONTAINER, type PodOverrides } from '../../api/pod-overrides.ts';

/** The library's models are classes, and these objects are not. */
export type Plain<Model> = { [Field in keyof Model]: Model[Field] };

export function applyOverrides(
  spec: Plain<V1PodSpec>,
  overrides: PodOverrides['spec'] = {},
): Plain<V1PodSpec> {
  const { containers = [], volumes = [], ...replacing } = overrides as Partial<V1PodSpec>;
  const [main] = spec.containers as [Plain<V1Container>];
  const changes: Plain<V1Container> | undefined = containers.find(({ name }) => name === MAIN_CONTAINER);
  const joined = <T>(ours: T[] = [], theirs: T[] = []): T[] => ours.concat(theirs);
  const env = joined(main.env, changes?.env);
  const capabilities = merged(main.securityContext?.capabilities, changes?.securityContext?.capabilities);
  return {
    ...spec,
    ...replacing,
    affinity: mergedAffinity(spec.affinity, replacing.affinity),
    securityContext: mergedSecurity(spec.securityContext, replacing.securityContext),
    containers: [
      {
        ...main,
        ...changes,
        // A server-side apply refuses a name that comes twice.
        env: env.filter((variable) => variable === env.findLast(({ name }) => name === variable.name)),
        volumeMounts: joined(main.volumeMounts, changes?.volumeMounts),
        securityContext: { ...mergedSecurity(main.securityContext, changes?.securityContext), capabilities },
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

/** Whoever asks for root has not asked for the default that forbids it. */
function mergedSecurity<T extends Pick<V1SecurityContext, 'runAsUser' | 'runAsNonRoot'>>(
  ours: T | undefined,
  theirs: T | undefined,
): Plain<T> | undefined {
  return merged(ours, theirs?.runAsUser === 0 ? { runAsNonRoot: false, ...theirs } : theirs);
}
