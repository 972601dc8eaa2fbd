import { distance } from 'fastest-levenshtein';
import { z } from 'zod';
import { API_VERSION, ConfigMapKey, GROUP, Metadata } from '../api/common.ts';
import { type Resource, RESOURCE_KINDS } from '../api/kinds.ts';
import { describeError, suggest, validate, type Validated, validateResource } from '../api/validate.ts';
import { UserError } from '../platform/errors.ts';
import type { Files, ResourceIdentity } from '../platform/platform.ts';
import { readObjects, type SourceObject } from './documents.ts';

const MAX_ERRORS_SHOWN = 20;

const Envelope = z.object(
  { apiVersion: z.string(), kind: z.string() },
  'this is not a Kubernetes object: it needs apiVersion and kind',
);
const METADATA_FIELDS =
  `name namespace labels annotations generateName uid resourceVersion generation creationTimestamp
  deletionTimestamp deletionGracePeriodSeconds ownerReferences finalizers managedFields selfLink`.split(
    /\s+/,
  );
const Marks = z.record(z.string(), z.string('write it in quotes')).optional();
const Labelled = z.object({ metadata: z.object({ labels: Marks, annotations: Marks }) });
const texts = (text: z.ZodType<string>): z.ZodType<Files> => z.record(ConfigMapKey, text).default({});
/** Kubernetes passes over line ends, which the `base64` command writes. */
const Base64 = z
  .string()
  .overwrite((text) => text.replaceAll(/[\r\n]/g, ''))
  .check(z.base64());
const ConfigMap = z.object({
  kind: z.literal('ConfigMap'),
  metadata: Metadata,
  data: texts(z.string()),
  binaryData: texts(Base64),
});
const Secret = z
  .object({
    kind: z.literal('Secret'),
    metadata: Metadata,
    data: texts(Base64.transform((encoded) => Buffer.from(encoded, 'base64').toString())),
    stringData: texts(z.string()),
  })
  .transform(({ stringData, ...secret }) => ({ ...secret, data: { ...secret.data, ...stringData } }));

type FileHolder = z.infer<typeof ConfigMap> | z.infer<typeof Secret>;

interface SourceResource extends Omit<SourceObject, 'value'> {
  readonly resource: Resource;
}

export interface Manifests {
  readonly resources: readonly SourceResource[];
  readonly holders: readonly FileHolder[];
  readonly files: readonly string[];
}

export async function readManifests(paths: readonly string[]): Promise<Manifests> {
  const manifests = checkObjects(await readObjects(paths));
  if (manifests.resources.length > 0) return manifests;
  throw new UserError(`${paths.join(', ')}: found no ${RESOURCE_KINDS.join(', ')} or other Sluice resource`);
}

/** Keeps Sluice's kinds, ConfigMaps and Secrets, and passes over the rest. Throws with every error at once. */
export function checkObjects(objects: readonly SourceObject[]): Manifests {
  const resources: SourceResource[] = [];
  const holders: FileHolder[] = [];
  const errors: string[] = [];
  const places = new Map<string, string>();
  for (const { value: given, file, locate } of objects) {
    const checked = checkObject(given);
    if (!checked) continue;
    if ('errors' in checked) {
      errors.push(...checked.errors.map((error) => `${locate(error.path)}: ${describeError(error)}`));
      continue;
    }
    const { value } = checked;
    const id = `${value.kind} "${value.metadata.name}" of namespace ${value.metadata.namespace}`;
    if (places.has(id))
      errors.push(`${locate([])}: ${id} is also at ${places.get(id)}; remove or rename one`);
    places.set(id, locate([]));
    if ('data' in value) holders.push(value);
    else resources.push({ resource: value, file, locate });
  }
  if (errors.length === 0) return { resources, holders, files: objects.map(({ file }) => file) };
  const rest = errors.length > MAX_ERRORS_SHOWN ? [`and ${errors.length - MAX_ERRORS_SHOWN} more`] : [];
  throw new UserError([...errors.slice(0, MAX_ERRORS_SHOWN), ...rest].join('\n'));
}

/** Finds the ConfigMap or Secret that has this name in the namespace of `user`. */
export function findHolder(
  { holders }: Manifests,
  kind: FileHolder['kind'],
  user: ResourceIdentity,
  name: string,
): FileHolder | undefined {
  return holders.find(
    (it) =>
      it.kind === kind && it.metadata.name === name && it.metadata.namespace === user.metadata.namespace,
  );
}

function checkObject(object: unknown): Validated<Resource | FileHolder> | undefined {
  const envelope = validate(Envelope, object);
  if ('errors' in envelope) return envelope;
  const { apiVersion, kind } = envelope.value;
  if (apiVersion === 'v1' && kind === 'ConfigMap') return validate(ConfigMap, object);
  if (apiVersion === 'v1' && kind === 'Secret') return validate(Secret, object);

  const ours = RESOURCE_KINDS.find((known) => known === kind);
  const [group = ''] = apiVersion.split('/');
  const isOurGroup = distance(group, GROUP) <= 3;
  // Other projects have a Topic too, but their API groups have a dot and are nothing like Sluice's.
  if (ours && (isOurGroup || !group.includes('.')))
    return findMetadataFaults(object as object) ?? validateResource(ours, object as object);
  if (!isOurGroup || kind === 'BrokerShard') return undefined;
  const message = `${API_VERSION} has no kind "${kind}"; ${suggest(kind, RESOURCE_KINDS)}`;
  return { errors: [{ path: ['kind'], message }] };
}

/** Makes the checks on metadata that the API server would make. */
function findMetadataFaults({ metadata }: { metadata?: unknown }): Validated<never> | undefined {
  if (typeof metadata !== 'object' || !metadata) return undefined;
  const errors = Object.keys(metadata)
    .filter((key) => !METADATA_FIELDS.includes(key))
    .map((key) => ({ path: ['metadata', key], message: `unknown field; ${suggest(key, METADATA_FIELDS)}` }));
  const checked = errors.length > 0 ? { errors } : validate(Labelled, { metadata });
  return 'errors' in checked ? checked : undefined;
}
