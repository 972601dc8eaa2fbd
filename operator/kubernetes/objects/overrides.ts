import type { V1Container, V1PodSpec, V1Volume } from '@kubernetes/client-node';
import { MAIN_CONTAINER, type PodOverrides } from '../../api/pod-overrides.ts';

/** The library's models are classes, and these objects are not. */
type Plain<Model> = { [Field in keyof Model]: Model[Field] };

export function applyOverrides(spec: Plain<V1PodSpec>, overrides: PodOverrides['spec'] = {}): V1PodSpec {
  const { containers = [], volumes = [], ...replacing } = overrides as Partial<V1PodSpec>;
  const [main] = spec.containers as [Plain<V1Container>];
  const changes: Plain<V1Container> | undefined = containers.find(({ name }) => name === MAIN_CONTAINER);
  const joined = <T>(ours: T[] = [], theirs: T[] = []): T[] => ours.concat(theirs);
  const env = joined(main.env, changes?.env);
  return {
    ...spec,
    ...replacing,
    containers: [
      {
        ...main,
        ...changes,
        // A server-side apply refuses a name that comes twice.
        env: env.filter((variable) => variable === env.findLast(({ name }) => name === variable.name)),
        volumeMounts: joined(main.volumeMounts, changes?.volumeMounts),
      },
      ...containers.filter((container) => container !== changes),
    ],
    volumes: joined<V1Volume>(spec.volumes, volumes),
  };
}
