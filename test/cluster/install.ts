import { helmInstallArguments, inNamespace, OPERATOR_NAMESPACE, run } from './kubectl.ts';

export async function install(...options: string[]) {
  await run('helm', ['upgrade', '--install', '--reset-values', ...helmInstallArguments(), ...options]);
}

/** Vitest's global setup. */
export async function setup() {
  await install();
  await inNamespace(OPERATOR_NAMESPACE).kubectl(
    `label --overwrite namespace ${OPERATOR_NAMESPACE} pod-security.kubernetes.io/enforce=restricted`,
  );
}
