import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import type { BrokerCluster } from '../api/broker-cluster.ts';
import { clusterKeyOf } from '../api/declarations.ts';
import { isDependent } from '../api/kinds.ts';
import type { RpcCluster } from '../api/rpc-cluster.ts';
import { findDoubleClaims } from '../api/tenants.ts';
import { Admission } from '../controllers/admission.ts';
import { findBrokerFaults, findResourceFaults } from '../controllers/settings.ts';
import { resolveModule } from '../controllers/module-source.ts';
import { StalledError } from '../platform/errors.ts';
import { idOf, keyText } from '../platform/identity.ts';
import { findHolder, type Manifests } from './manifests.ts';

const SYNTAX_CHECK_TIMEOUT_MS = 30_000;

export interface Findings {
  readonly errors: string[];
  /** A warning names something that is missing from the files but may exist in Kubernetes, or that a broker would refuse. */
  readonly warnings: string[];
}

/** Checks what resources refer to, as far as that can be done offline and without running their code. */
export async function checkReferences(manifests: Manifests): Promise<Findings> {
  const findings: Findings = { errors: [], warnings: [] };
  const warnOfAbsence = (place: string, field: string, kind: string, name: string): void => {
    const advice = 'it must exist in Kubernetes, or be given to sluice dev';
    findings.warnings.push(
      `${place}: warning: ${field}: there is no ${kind} "${name}" in these files; ${advice}`,
    );
  };
  for (const { resource, file, locate } of manifests.resources) {
    if (!isDependent(resource))
      findings.errors.push(
        ...findResourceFaults(resource).map((fault) => `${locate(['spec', 'resources'])}: ${fault}`),
        ...findBrokerFaults(resource).map((fault) => `${locate(['spec', 'broker'])}: ${fault}`),
      );
    if (resource.kind === 'BrokerCluster') {
      for (const fault of findDoubleClaims(resource.spec.tenants))
        findings.errors.push(`${locate(['spec', 'tenants'])}: ${fault}`);
      findings.warnings.push(...foreseeRefusals(manifests, resource));
    } else if (isDependent(resource)) {
      const { name } = resource.spec.clusterRef;
      const isGiven = manifests.resources.some((it) => idOf(it.resource) === keyText(clusterKeyOf(resource)));
      if (!isGiven) warnOfAbsence(locate(['spec', 'clusterRef']), 'spec.clusterRef', 'BrokerCluster', name);
    } else {
      const { configMap } = resource.spec.module;
      const place = locate(['spec', 'module', configMap ? 'configMap' : 'inline']);
      if (configMap && !findHolder(manifests, 'ConfigMap', resource, configMap.name)) {
        warnOfAbsence(place, 'spec.module.configMap', 'ConfigMap', configMap.name);
        continue;
      }
      const { path } = resource.spec.module;
      if (path && !resource.spec.image && !existsSync(resolve(dirname(file), path)))
        findings.warnings.push(
          `${locate(['spec', 'module', 'path'])}: warning: spec.module.path: there is no such file here, and no spec.image to hold it`,
        );
      const fault = await findModuleFault(manifests, resource);
      if (fault) findings.errors.push(`${place}: ${fault}`);
    }
  }
  return findings;
}

function foreseeRefusals({ resources }: Manifests, cluster: BrokerCluster): string[] {
  const dependents = resources.flatMap(({ resource, locate }) =>
    isDependent(resource) && keyText(clusterKeyOf(resource)) === idOf(cluster) ? [{ resource, locate }] : [],
  );
  const { refusals, users } = new Admission(
    cluster,
    dependents.map(({ resource }) => resource),
  );
  return dependents.flatMap(({ resource, locate }) => {
    const refusal = refusals.get(idOf(resource)) ?? users.get(idOf(resource))?.excess;
    return refusal ? `${locate(['spec'])}: warning: ${refusal.reason}: ${refusal.message}` : [];
  });
}

async function findModuleFault(manifests: Manifests, cluster: RpcCluster): Promise<string | undefined> {
  try {
    const module = await resolveModule(
      { readConfigMap: (user, name) => Promise.resolve(findHolder(manifests, 'ConfigMap', user, name)) },
      cluster,
    );
    if ('path' in module || !/\.m?js$/.test(module.entry)) return undefined;
    return findSyntaxError(module.files[module.entry] ?? '');
  } catch (error) {
    if (error instanceof StalledError) return error.message;
    throw error;
  }
}

function findSyntaxError(source: string): string | undefined {
  const { stderr } = spawnSync(process.execPath, ['--input-type=module', '--check'], {
    input: source,
    encoding: 'utf8',
    timeout: SYNTAX_CHECK_TIMEOUT_MS,
  });
  const [, line, cause] = /^\[stdin\]:(\d+)$[^]*^(SyntaxError: .*)$/m.exec(stderr) ?? [];
  return cause && `spec.module: the module does not load: ${cause}, at its line ${line}`;
}
