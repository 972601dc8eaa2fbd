import { join } from 'node:path';
import { IMAGE_ROOT, LENT, LENT_DIR, POD_SCRIPT } from '../control/lent-runtime.ts';

export interface Image {
  /** This is true of an image that is built from Sluice's. */
  readonly hasRuntime: boolean;
  readonly node?: { readonly path: string; readonly version: string; readonly canRunRuntime: boolean };
  /** The pod's user may not open this, which is the module or a folder on the way to it. */
  readonly forbidden?: { readonly path: string; readonly owner: number };
}

export type Choice =
  { readonly node: string; readonly script: string; readonly why: string } | { readonly refusal: string };

/** Prefers what the image has, since the application was built and tested with that. */
export function choose({ hasRuntime, node, forbidden }: Image, user: number): Choice {
  if (forbidden) {
    const { path, owner } = forbidden;
    return {
      refusal: `user ${user} may not read ${path}, which belongs to user ${owner}; set spec.podTemplate.spec.securityContext.runAsUser to a user who may`,
    };
  }
  if (hasRuntime && node)
    return { node: node.path, script: join(IMAGE_ROOT, POD_SCRIPT), why: 'the image has its own runtime' };
  const script = join(LENT_DIR, LENT.package, POD_SCRIPT);
  if (node?.canRunRuntime) return { node: node.path, script, why: `the image has Node ${node.version}` };
  return {
    node: join(LENT_DIR, LENT.node),
    script,
    why: node
      ? `the image's Node ${node.version} is too old for the runtime`
      : `the image has no Node on its PATH that user ${user} can run`,
  };
}
