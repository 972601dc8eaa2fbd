import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { BROKER_NODE_FLAGS, TLS_FILES } from '../../runtime/control/pod-config.ts';
import type { Cluster } from '../api/kinds.ts';
import { baseName } from '../controllers/context.ts';
import { findHolder, type Manifests } from '../manifests/manifests.ts';
import { digest, memberNames } from '../platform/identity.ts';
import type { Files, Group, GroupPlan, GroupState, Member } from '../platform/platform.ts';
import { buildPodConfig, type Layout } from '../platform/pod-config.ts';
import { pathIn, readFolder, writeFolder } from './data-dir.ts';
import type { DebugPorts } from './debugging.ts';
import { LOOPBACK } from './forwarder.ts';
import type { KeptPorts, PortOwner } from './kept-ports.ts';
import { type Launch, MemberProcess } from './member-process.ts';
import type { ServiceDirectory } from './service-directory.ts';
import { qualifiedNames } from './service-names.ts';

export interface GroupListener {
  changed(): void;
  output(member: string, line: string): void;
}

/** All the groups of one `sluice dev` share these. */
export interface Machine {
  readonly dataDir: string;
  readonly keptPorts: KeptPorts;
  readonly directory: ServiceDirectory;
  /** Only `sluice dev --inspect` has these. */
  readonly debugPorts: DebugPorts | undefined;
}

/** A member that starts is made from this, as a pod is from its template. */
interface Template {
  readonly cluster: Cluster;
  readonly plan: GroupPlan;
  readonly layout: Layout;
  readonly folder: string;
  readonly env: Files;
  readonly revision: string;
}

export interface Sources {
  /** A module's relative path starts from this folder. */
  readonly workingDir: string;
  readonly manifests: Manifests;
  /** HTTP clients may use these host names besides this machine's own. */
  readonly allowedHosts: string[];
}

/**
 * Does with child processes what a Deployment or a StatefulSet does with pods. The members reload a changed module
 * themselves.
 */
export class LocalGroup {
  readonly #name: string;
  readonly #machine: Machine;
  readonly #listener: GroupListener;
  readonly #processes = new Map<string, MemberProcess>();
  #template: Template | undefined;
  #isStopped = false;

  constructor(name: string, machine: Machine, listener: GroupListener) {
    this.#name = name;
    this.#machine = machine;
    this.#listener = listener;
  }

  get #revision(): string {
    return this.#template?.revision ?? '';
  }

  members(): Member[] {
    return [...this.#processes.values()].map(({ name, ports, ready, revision, isLeaving, problem }) => ({
      name,
      group: this.#name,
      revision,
      host: ports && LOOPBACK,
      ports: ports ?? {},
      ready,
      terminating: isLeaving,
      problem,
    }));
  }

  async run(cluster: Cluster, plan: GroupPlan, sources: Sources): Promise<GroupState> {
    const folder = pathIn(this.#machine.dataDir, cluster, 'members', plan.name);
    const env = plan.workload.kind === 'RpcCluster' ? plan.workload.env : {};
    const layout = await this.#writeMounts(cluster, plan, folder, sources);
    const names = memberNames(plan.name, plan.replicas);
    const revision = digest([buildPodConfig(cluster, plan, layout).workload, env, plan.tls.ca]);
    this.#template = { cluster, plan, layout, folder, env, revision };
    await this.#scale(names, cluster.kind === 'BrokerCluster');
    // A broker's members are replaced by its controller, which knows the master.
    if (cluster.kind === 'RpcCluster') this.#rollOut();
    return this.describe();
  }

  describe(): Group {
    const available = this.members().filter(({ ready }) => ready).length;
    return { name: this.#name, replicas: this.#processes.size, revision: this.#revision, available };
  }

  restart(member: string): void {
    this.#processes.get(member)?.restart();
  }

  async stop(): Promise<void> {
    this.#isStopped = true;
    await Promise.all([...this.#processes.values()].map((member) => member.stop()));
  }

  async #writeMounts(
    cluster: Cluster,
    { listeners, workload, tls }: GroupPlan,
    folder: string,
    { workingDir, manifests, allowedHosts }: Sources,
  ): Promise<Layout> {
    const secretFolder = (name: string): string => pathIn(this.#machine.dataDir, cluster, 'secrets', name);
    const layout = {
      host: LOOPBACK,
      allowedHosts: [...allowedHosts, ...qualifiedNames(baseName(cluster), cluster.metadata.namespace)],
      ports: Object.fromEntries(listeners.map((listener) => [listener, 0])),
      tlsDir: join(folder, 'tls'),
      moduleDir: join(folder, 'module'),
      tokensDir: join(folder, 'tokens'),
      serverTlsDir: join(folder, 'server-tls'),
      keysDir:
        workload.kind === 'BrokerCluster' ? secretFolder(workload.keysSecretName) : join(folder, 'keys'),
      dataDir: '',
      workingDir,
      watch: true,
    };
    const certificates = await readFolder(secretFolder(tls.secretName));
    await writeFolder(
      layout.tlsDir,
      Object.fromEntries(Object.values(TLS_FILES).map((key) => [key, certificates?.[key] ?? ''])),
    );
    if (workload.kind === 'RpcCluster' && 'files' in workload.module)
      await writeFolder(layout.moduleDir, workload.module.files);
    if (workload.kind === 'RpcCluster' && workload.brokerKeys)
      await writeFolder(layout.keysDir, workload.brokerKeys.data);
    for (const [path, secret] of [
      [layout.tokensDir, cluster.kind === 'RpcCluster' && cluster.spec.auth],
      [layout.serverTlsDir, cluster.spec.tls],
    ] as const) {
      if (secret)
        await writeFolder(path, findHolder(manifests, 'Secret', cluster, secret.secretName)?.data ?? {});
    }
    return layout;
  }

  async #scale(names: readonly string[], isShard: boolean): Promise<void> {
    const spare = [...this.#processes.values()].filter(({ name }) => !names.includes(name));
    // If no member stays, a master has no successor to wait for, so the members stop without draining.
    const signal = names.length === 0 && isShard ? undefined : 'SIGTERM';
    await Promise.all(spare.map((member) => member.stop(signal)));
    for (const { name } of spare) this.#processes.delete(name);
    if (spare.length > 0) this.#listener.changed();
    for (const name of names) {
      if (this.#processes.has(name) || this.#isStopped) continue;
      const member = new MemberProcess(name, this.#revision, {
        launch: () => this.#prepareLaunch(name),
        listening: ({ probes }) => void this.#machine.keptPorts.keep(this.#metricsPortOf(name), probes!),
        changed: () => this.#listener.changed(),
        output: (line) => this.#listener.output(name, line),
      });
      this.#processes.set(name, member);
    }
  }

  /** The config is written at each start, because the member's kept port may have been taken since the last. */
  async #prepareLaunch(name: string): Promise<Launch> {
    const { keptPorts, directory, debugPorts } = this.#machine;
    const probes = await keptPorts.getIfFree(this.#metricsPortOf(name));
    const { cluster, plan, layout, folder, env, revision } = this.#template!;
    const dataDir = pathIn(this.#machine.dataDir, cluster, 'volumes', name);
    if (cluster.kind === 'BrokerCluster') await mkdir(dataDir, { recursive: true });
    const configPath = join(folder, `${name}.json`);
    const debugPort = debugPorts?.of(cluster, name);
    const config = buildPodConfig(cluster, plan, {
      ...layout,
      dataDir,
      debugPort,
      ports: { ...layout.ports, probes },
    });
    await writeFile(configPath, JSON.stringify(config));
    const whole = { ...process.env, ...env };
    // A broker runs no code of the user's, and is given addresses rather than names.
    const needsNames = cluster.kind === 'RpcCluster';
    return {
      configPath,
      revision,
      execArgv: cluster.kind === 'BrokerCluster' ? BROKER_NODE_FLAGS : [],
      env: needsNames ? directory.withPreload(whole, cluster.metadata.namespace) : whole,
    };
  }

  #metricsPortOf(name: string): PortOwner {
    return { cluster: this.#template!.cluster, name, listener: 'probes' };
  }

  /**
   * Restarts outdated members one at a time while all serve. An outdated member that does not serve is restarted at
   * once.
   */
  #rollOut(): void {
    const members = [...this.#processes.values()];
    const outdated = members.filter(({ revision }) => revision !== this.#revision);
    const isWhole = members.every(({ ready, isLeaving }) => ready && !isLeaving);
    for (const member of isWhole ? outdated.slice(0, 1) : outdated.filter(({ ready }) => !ready))
      member.restart();
  }
}
