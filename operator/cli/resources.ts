import { type Cluster, isDependent, KINDS, RESOURCE_KINDS, type ResourceKind } from '../api/kinds.ts';
import { suggest } from '../api/validate.ts';
import { askDev } from '../local/dev-socket.ts';
import { UserError } from '../platform/errors.ts';
import type { StoredResource } from '../platform/platform.ts';
import { type OutputOptions, titleOf } from './output.ts';

export type ReadOptions = OutputOptions & PlaceOptions;

export interface PlaceOptions {
  readonly dataDir?: string;
  readonly namespace?: string;
  readonly allNamespaces?: boolean;
  readonly context?: string;
  readonly kubeconfig?: string;
}

/** Returns the resources that NAME or KIND/NAME refers to, from a `sluice dev` or from Kubernetes. */
export async function findResources(
  name: string | undefined,
  options: PlaceOptions,
): Promise<StoredResource[]> {
  const choose = (all: StoredResource[]): StoredResource[] => (name === undefined ? all : select(all, name));
  if (options.dataDir !== undefined) return choose(await listLocal(options.dataDir, options.namespace));
  const { listResources } = await import('../kubernetes/reader.ts');
  const { markStale } = await import('./staleness.ts');
  return markStale(choose(await listResources(options)), options);
}

/** Returns the one cluster that NAME or KIND/NAME refers to. */
export async function findCluster(
  name: string,
  options: PlaceOptions,
  kind?: Cluster['kind'],
): Promise<StoredResource> {
  const named = await findResources(name, options);
  const found = named.filter((it) => (kind ? it.kind === kind : !isDependent(it)));
  if (found.length === 0)
    throw new UserError(
      `this command is for ${kind ? `${kind === 'RpcCluster' ? 'an' : 'a'} ${kind}` : 'a cluster'}, and not for ${titleOf(named[0]!)}`,
    );
  if (found.length > 1) {
    const choices = found.map((it) => `${titleOf(it)} in ${it.metadata.namespace}`).join(' or ');
    throw new UserError(`"${name}" may be ${choices}; write it as KIND/NAME, or give --namespace`);
  }
  return found[0]!;
}

function select(resources: readonly StoredResource[], reference: string): StoredResource[] {
  const slash = reference.indexOf('/');
  const kind = slash < 0 ? undefined : parseKind(reference.slice(0, slash));
  const name = reference.slice(slash + 1);
  const found = resources.filter((it) => it.metadata.name === name && (!kind || it.kind === kind));
  if (found.length > 0) return found;
  const known = resources.map((it) => (kind ? titleOf(it) : it.metadata.name));
  const hint =
    known.length > 0 ? suggest(reference, [...new Set(known)]) : 'there are no Sluice resources here';
  throw new UserError(`"${reference}" was not found; ${hint}`);
}

/** Reads a kind as kubectl does: in any case, in the plural, or with its API group after a dot. */
function parseKind(text: string): ResourceKind {
  const [word] = text.toLowerCase().split('.');
  const kind = RESOURCE_KINDS.find((it) => word === it.toLowerCase() || word === KINDS[it].plural);
  if (!kind) throw new UserError(`"${text}" is not a kind; ${suggest(text, RESOURCE_KINDS)}`);
  return kind;
}

async function listLocal(dataDir: string, namespace: string | undefined): Promise<StoredResource[]> {
  const state = await askDev(dataDir);
  if (!state) throw new UserError(`no sluice dev is running on ${dataDir}`);
  return state.resources.filter(({ metadata }) => !namespace || metadata.namespace === namespace);
}
