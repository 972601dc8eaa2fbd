import { z } from 'zod';
import { withRules } from './rules.ts';

const MAX_ITEMS = 64;

/** This is the name of the container that runs Sluice's runtime. */
export const MAIN_CONTAINER = 'sluice';

/** A stopping pod accepts connections for this long, while Services stop routing to it and a master is replaced. */
export const DRAIN_SECONDS = 3;

/** Kubernetes checks such an object when the operator applies it. A copy of its schema here would go stale. */
export const AsInKubernetes = z.looseObject({});

const asInPod = <S extends z.ZodType>(schema: S): z.ZodOptional<S> =>
  schema.optional().describe('As in a pod.');
const objects = z.array(AsInKubernetes).max(MAX_ITEMS);
const namedObjects = z
  .array(z.looseObject({ name: z.string().max(253).describe('Its name.') }))
  .max(MAX_ITEMS);

export const Texts = z
  .record(z.string(), z.string().max(16_384))
  .refine((texts) => Object.keys(texts).length <= MAX_ITEMS, `give at most ${MAX_ITEMS}`)
  .meta({ maxProperties: MAX_ITEMS });

const OWN_LABEL = /^(sluice[.]dev[/].*|app[.]kubernetes[.]io[/](name|instance|component|managed-by))$/;

export const PodOverrides = z.strictObject({
  metadata: z
    .strictObject({
      labels: withRules(Texts, {
        cel: `self.all(key, !key.startsWith('sluice.dev/') && !(key in ['app.kubernetes.io/name', 'app.kubernetes.io/instance', 'app.kubernetes.io/component', 'app.kubernetes.io/managed-by']))`,
        message:
          'remove the labels that Sluice selects by: sluice.dev/*, and name, instance, component and managed-by of app.kubernetes.io',
        holds: (labels) => !Object.keys(labels).some((key) => OWN_LABEL.test(key)),
      })
        .optional()
        .describe('More labels.'),
      annotations: asInPod(Texts),
    })
    .optional()
    .describe("Added to the pods' metadata."),
  spec: z
    .strictObject({
      nodeSelector: asInPod(Texts),
      affinity: AsInKubernetes.optional().describe(
        'Added to the default anti-affinity, which prefers different nodes and zones.',
      ),
      tolerations: asInPod(objects),
      topologySpreadConstraints: objects
        .optional()
        .describe('In place of the default spread constraint and anti-affinity.'),
      priorityClassName: asInPod(z.string()),
      runtimeClassName: asInPod(z.string()),
      schedulerName: asInPod(z.string()),
      serviceAccountName: asInPod(z.string()),
      automountServiceAccountToken: z.boolean().optional().describe('Left out, pods get no token.'),
      imagePullSecrets: asInPod(namedObjects),
      securityContext: AsInKubernetes.optional().describe('Merged into the default, field by field.'),
      terminationGracePeriodSeconds: asInPod(z.int().min(DRAIN_SECONDS)),
      hostAliases: asInPod(objects),
      dnsConfig: asInPod(AsInKubernetes),
      volumes: namedObjects.optional().describe('More volumes.'),
      initContainers: asInPod(namedObjects),
      containers: namedObjects
        .optional()
        .describe(
          `Sidecars. One named \`${MAIN_CONTAINER}\` changes the main container: its \`env\` and \`volumeMounts\` are added, its \`securityContext\` is merged, and other fields replace.`,
        ),
    })
    .optional()
    .describe("Merged into the pods' spec."),
});
export type PodOverrides = z.infer<typeof PodOverrides>;
