import { z } from 'zod';
import { NamedExecutorSettings, QueueType, SchedulerType } from '../../runtime/control/settings.ts';
import { AsInKubernetes, PodOverrides } from './pod-overrides.ts';
import { type Rule, withRules } from './rules.ts';
import { Bytes, bytesBetween, Cpu } from './units.ts';

export const GROUP = 'sluice.dev';
export const VERSION = 'v1alpha1';
export const API_VERSION = `${GROUP}/${VERSION}`;

/** This limit leaves room for the suffixes of a shard's StatefulSet, whose own name may have 52 characters. */
const MAX_CLUSTER_NAME_LENGTH = 40;

export const DNS_LABEL = '[a-z0-9]([-a-z0-9]*[a-z0-9])?';

export const ObjectName = z
  .string()
  .max(253)
  .regex(new RegExp(`^${DNS_LABEL}(\\.${DNS_LABEL})*$`), 'use lower-case letters, digits, "-" and "."');

const NamespaceName = z
  .string()
  .max(63)
  .regex(new RegExp(`^(${DNS_LABEL})?$`), 'use lower-case letters, digits and "-"')
  .overwrite((name) => name || 'default');

export const ConfigMapKey = z
  .string()
  .max(253)
  .regex(/^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*$/, 'use letters, digits, "-", "_" and "."');

/** Kubernetes owns a resource's metadata, so fields that Sluice does not read are let through. */
export const Metadata = z.object({
  name: ObjectName,
  namespace: NamespaceName.default('default'),
  uid: z.string().optional(),
  generation: z.int().optional(),
  creationTimestamp: z.string().nullish(),
});

export function nameRule(
  pattern: RegExp,
  maxLength: number,
  what: string,
): Rule<{ metadata: { name: string } }> {
  return {
    cel: `size(self.metadata.name) <= ${maxLength} && self.metadata.name.matches('${pattern.source}')`,
    message: `metadata.name must have at most ${maxLength} characters: ${what}`,
    holds: ({ metadata: { name } }) => name.length <= maxLength && pattern.test(name),
  };
}

export const clusterNameRule = nameRule(
  /^[a-z][-a-z0-9]*$/,
  MAX_CLUSTER_NAME_LENGTH,
  'a lower-case letter, then letters, digits and "-"',
);

type Bound = z.ZodOptional<z.ZodInt>;

/** Returns the `min` and `max` fields of a range within which the tuner may choose a size. */
export function rangeFields(limit: number): { min: Bound; max: Bound } {
  const bound = z.int().min(1).max(limit).optional();
  return {
    min: bound.describe('The fewest that the tuner may use. Equal to `max`, it pins the count.'),
    max: bound.describe("The most that the tuner may use. Left out, it follows the pod's limits."),
  };
}

export const rangeRule: Rule<{ min?: number; max?: number }> = {
  cel: '!has(self.min) || !has(self.max) || self.min <= self.max',
  message: 'min must not be above max',
  holds: ({ min = 0, max = Infinity }) => min <= max,
};

export const MAX_THREADS = 64;
const MAX_HANDLERS = 65_536;
const ratio = z.number().min(0).max(1);

const Scheduler = z.strictObject({
  type: SchedulerType.default('Simple').describe(
    '`Simple` has an executor for each priority. `Fifo` has one queue and no priorities.',
  ),
  handlers: withRules(z.strictObject(rangeFields(MAX_HANDLERS)), rangeRule)
    .optional()
    .describe(
      "Slots for running calls in the default executor of each pod. With `min` equal to `max` and no `readRatio`, a broker's sends share them with its reads.",
    ),
  queueType: QueueType.default('Fifo').describe(
    "The order in which waiting calls are run or shed. `Custom` is the module's `CallQueue`.",
  ),
  handlerFactor: ratio.default(0.1).describe('Call queues for each handler. 0 gives one shared queue.'),
  readRatio: ratio
    .default(0)
    .describe(
      "The share of queues and handlers kept for reads. With 0, the tuner splits them: a service's if there is need, and a broker's from the start.",
    ),
  scanRatio: ratio
    .default(0)
    .describe(
      "The share of the read queues and handlers kept for scans. A broker's scans are its reads from disk, long filter scans and queries.",
    ),
  maxQueueLength: z
    .int()
    .min(0)
    .max(1_000_000)
    .optional()
    .describe(
      'Calls that may wait in each queue of the default executor. Left out, it follows the handlers.',
    ),
  maxQueueBytes: bytesBetween('1Ki', '1Ti')
    .default('64Mi')
    .describe('Bytes of unanswered calls that a pod holds before it refuses more.'),
  executors: NamedExecutorSettings.optional().describe(
    'The executors beside `default`, by name: `priority`, `replication`, `metaTransition`, and any that methods name.',
  ),
});

const ResourceList = z.strictObject({
  cpu: Cpu.optional().describe('CPU cores.'),
  memory: Bytes.optional().describe('Memory.'),
  'ephemeral-storage': Bytes.optional().describe('Scratch space and logs on the node.'),
});

export const TuningMode = z.enum(['Auto', 'Recommend', 'Disabled']);
export type TuningMode = z.infer<typeof TuningMode>;

/** These spec fields describe the pods, and both kinds of cluster have them. */
export const podFields = {
  image: z
    .string()
    .max(512)
    .regex(/^\S+$/, 'write an image name with no spaces')
    .optional()
    .describe(
      "The pods' image: any image beside an RpcCluster's `module.path`, and otherwise one built from Sluice's. Left out, it is the operator's own.",
    ),
  ioThreads: withRules(z.strictObject(rangeFields(MAX_THREADS)), rangeRule)
    .optional()
    .describe('Threads in each pod that read, decode, encode and write.'),
  scheduler: Scheduler.prefault({}).describe('Call queues and handlers. Changes restart nothing.'),
  tuning: z
    .strictObject({
      mode: TuningMode.default('Auto').describe(
        '`Auto` resizes running pods, `Recommend` only says what it would do, and `Disabled` keeps the starting sizes.',
      ),
    })
    .prefault({})
    .describe('How handlers and threads are sized.'),
  resources: z
    .strictObject({
      requests: ResourceList.optional().describe(
        "What each pod is guaranteed. Left out, it is the limit, or what the namespace's LimitRange gives, or else 100m and 128Mi (a broker 256Mi).",
      ),
      limits: ResourceList.optional().describe('What each pod may use at most.'),
    })
    .optional()
    .describe('Compute resources of each pod.'),
  podTemplate: PodOverrides.optional().describe('Overrides for the pods. A change replaces them.'),
  networkPolicy: z
    .strictObject({
      enabled: z.boolean().default(true).describe('Whether the cluster has a NetworkPolicy.'),
      clients: z
        .array(AsInKubernetes)
        .min(1)
        .max(64)
        .optional()
        .describe(
          "Who may reach the client ports, as in a NetworkPolicy's `from`. Left out, anyone, unless another NetworkPolicy selects the pods.",
        ),
    })
    .prefault({})
    .describe('Closes the control and replication ports to all but the operator and the members.'),
  paused: z
    .boolean()
    .optional()
    .describe('The operator then changes nothing and tunes nothing. Failover and the NetworkPolicy go on.'),
  hibernated: z.boolean().optional().describe('Stops every pod. Volumes, addresses and credentials stay.'),
};
