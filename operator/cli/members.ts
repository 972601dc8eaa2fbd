import type { Duplex } from 'node:stream';
import { setTimeout } from 'node:timers/promises';
import type { Command } from '../../runtime/control/messages.ts';
import { DEFAULT_PORTS } from '../../runtime/control/pod-config.ts';
import { ReplicaStatus } from '../../runtime/control/shard.ts';
import type { TuningMode } from '../api/common.ts';
import type { Cluster } from '../api/kinds.ts';
import type { BrokerClusterStatus, ClusterStatus, MemberStatus, ShardStatus } from '../api/status.ts';
import { validStored } from '../api/validate.ts';
import { type OperatorIdentity, operatorIdentity } from '../control/identity.ts';
import { internalTlsName } from '../controllers/context.ts';
import { discardVolume, pathIn, readFolder } from '../local/data-dir.ts';
import { UserError } from '../platform/errors.ts';
import { groupOfMember, ordinalOf } from '../platform/identity.ts';
import type { Files, StoredResource } from '../platform/platform.ts';
import { CommandChannel } from './command-channel.ts';
import { failPlainly } from './fail-plainly.ts';
import { reportProgress, titleOf } from './output.ts';
import { findCluster, findResources, type PlaceOptions } from './resources.ts';

const POLL_MS = 200;

/** This holds what a command must do differently on each platform to reach members. */
interface MemberAccess {
  readonly certificates: Files | undefined;
  tunnel?(member: string): Promise<Duplex>;
  /** If a platform has no `replace`, a member is restarted by asking it to exit. */
  replace?(member: string): Promise<void>;
  /** Deletes a member's volume, and ends the member without waiting for it. */
  discard(member: string, pid: number | undefined): Promise<void>;
}

/** Reaches the members of one cluster over their control channels, with the operator's certificate. */
export class Members {
  resource: StoredResource;
  readonly #options: PlaceOptions;
  readonly #access: MemberAccess;
  readonly #identity: OperatorIdentity;

  static async find(name: string, options: PlaceOptions, kind?: Cluster['kind']): Promise<Members> {
    return Members.of(await findCluster(name, options, kind), options);
  }

  static async of(resource: StoredResource, options: PlaceOptions): Promise<Members> {
    const { dataDir } = options;
    const access =
      dataDir === undefined
        ? await throughKubernetes(resource, options).catch(failPlainly)
        : {
            certificates: await readFolder(pathIn(dataDir, resource, 'secrets', internalTlsName(resource))),
            discard: (member: string, pid?: number) =>
              discardVolume(pathIn(dataDir, resource, 'volumes', member), pid),
          };
    return new Members(resource, options, access);
  }

  private constructor(resource: StoredResource, options: PlaceOptions, access: MemberAccess) {
    if (!access.certificates)
      throw new UserError(`${titleOf(resource)} has no members yet; sluice status says why`);
    this.resource = resource;
    this.#options = options;
    this.#access = access;
    this.#identity = operatorIdentity({ data: access.certificates, location: internalTlsName(resource) });
  }

  get status(): Partial<ClusterStatus> {
    return this.resource.status ?? {};
  }

  get tuningMode(): TuningMode {
    return validStored(this.resource.kind as Cluster['kind'], this.resource)?.spec.tuning.mode ?? 'Auto';
  }

  /** Returns the members that the operator can reach, with the ready ones first. */
  reachable(): MemberStatus[] {
    const members = (this.status.members ?? []).filter(({ pid }) => pid !== undefined);
    if (members.length === 0)
      throw new UserError(
        `${titleOf(this.resource)} has no member that can be reached; sluice status says why`,
      );
    return members.toSorted((a, b) => Number(b.ready) - Number(a.ready));
  }

  get shards(): ShardStatus[] {
    return (this.status as BrokerClusterStatus).shards ?? [];
  }

  /** Finds a shard by its name or number. If none is given, the cluster must have only one shard. */
  shard(wanted: string | undefined): ShardStatus {
    const { shards } = this;
    const found =
      wanted === undefined && shards.length === 1
        ? shards[0]
        : shards.find(({ name }) => [name, String(ordinalOf(name))].includes(wanted!));
    if (!found) throw new UserError(`--shard: the shards are ${shards.map(({ name }) => name).join(', ')}`);
    return found;
  }

  masterOf(shard: string): MemberStatus {
    const member = this.reachable().find(({ name }) => name === this.shard(shard).master);
    if (!member) throw new UserError(`${shard} has no master that can be reached; sluice status says why`);
    return member;
  }

  /** Returns the replica status of each member of the shard that answers. */
  async positions(shard: string): Promise<ReplicaStatus[]> {
    const asked = (this.status.members ?? []).filter(({ name, pid }) => pid && groupOfMember(name) === shard);
    const answers = await Promise.allSettled(
      asked.map((member) => this.command(member, { name: 'position' })),
    );
    return answers.flatMap(
      (it) => (it.status === 'fulfilled' && ReplicaStatus.safeParse(it.value).data) || [],
    );
  }

  discard(member: string, pid: number | undefined): Promise<void> {
    return this.#access.discard(member, pid).catch(failPlainly);
  }

  async command(member: MemberStatus, command: Command, timeoutMs?: number): Promise<unknown> {
    using channel = await this.connect(member);
    return await channel.command(command, timeoutMs);
  }

  async connect({ name, control }: MemberStatus): Promise<CommandChannel> {
    const tunnel = await this.#access.tunnel?.(name).catch(failPlainly);
    return CommandChannel.open(name, `wss://${control}`, this.#identity, tunnel);
  }

  async refresh(): Promise<void> {
    const { namespace } = this.resource.metadata;
    this.resource = (await findResources(titleOf(this.resource), { ...this.#options, namespace }))[0]!;
  }

  async restart(member: MemberStatus): Promise<void> {
    await (this.#access.replace?.(member.name).catch(failPlainly) ??
      this.command(member, { name: 'restart' }));
  }

  /** Reads the resource until its status satisfies `isDone`. */
  async waitUntil(what: string, timeoutMs: number, isDone: () => boolean): Promise<void> {
    using _ = reportProgress(`waiting for ${what}`);
    for (const limit = AbortSignal.timeout(timeoutMs); !isDone();) {
      if (limit.aborted)
        throw new UserError(
          `gave up after ${timeoutMs / 1000} s of waiting for ${what}; sluice status says why`,
        );
      await setTimeout(POLL_MS);
      await this.refresh();
    }
  }
}

async function throughKubernetes(resource: StoredResource, options: PlaceOptions): Promise<MemberAccess> {
  const { connect } = await import('../kubernetes/reader.ts');
  const { readSecret } = await import('../kubernetes/secrets.ts');
  const { claimName } = await import('../kubernetes/objects/workloads.ts');
  const { client } = connect(options);
  const { namespace } = resource.metadata;
  return {
    certificates: await readSecret(client, namespace, internalTlsName(resource)),
    tunnel: (member) => client.forward(namespace, member, DEFAULT_PORTS.control),
    // Deleting a pod takes it out of its Services before it is told to stop. Asking it to exit would not.
    async replace(name) {
      await client.delete({ kind: 'Pod', namespace, name }, undefined);
    },
    async discard(name) {
      await client.delete({ kind: 'PersistentVolumeClaim', namespace, name: claimName(name) }, undefined);
      // A node that is gone would never confirm that its pod has ended.
      await client.delete({ kind: 'Pod', namespace, name }, undefined, { gracePeriodSeconds: 0 });
    },
  };
}
