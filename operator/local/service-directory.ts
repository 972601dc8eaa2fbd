import { renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { clusterIpOf, type NamedService, NAMES_ENV } from './service-names.ts';

const PRELOAD = new URL('preload/main.js', import.meta.url);

/** Stands in for a cluster's DNS. It lists the Services in a file, which the members' preload reads. */
export class ServiceDirectory {
  readonly #path: string;
  readonly #services = new Map<string, NamedService>();
  #added = 0;

  constructor(dataDir: string) {
    this.#path = join(dataDir, 'services.json');
  }

  /** Empties the file of an earlier run, whose ports may be another program's by now. */
  start(): void {
    this.#write();
  }

  add(service: Omit<NamedService, 'clusterIp'>): void {
    const clusterIp = clusterIpOf(this.#added++);
    this.#services.set(`${service.namespace}/${service.name}`, { ...service, clusterIp });
    this.#write();
  }

  remove(namespace: string, name: string): void {
    if (this.#services.delete(`${namespace}/${name}`)) this.#write();
  }

  /** Returns a member's environment with the preload in it. Unlike an argument, that reaches worker processes too. */
  withPreload(env: NodeJS.ProcessEnv, namespace: string): NodeJS.ProcessEnv {
    return {
      ...env,
      NODE_OPTIONS: `--import=${PRELOAD.href} ${env.NODE_OPTIONS ?? ''}`.trim(),
      [NAMES_ENV.servicesPath]: this.#path,
      [NAMES_ENV.namespace]: namespace,
    };
  }

  /** The write is synchronous, so that those of clusters that are reconciled together cannot overtake each other. */
  #write(): void {
    writeFileSync(`${this.#path}.new`, JSON.stringify([...this.#services.values()]));
    renameSync(`${this.#path}.new`, this.#path);
  }
}
