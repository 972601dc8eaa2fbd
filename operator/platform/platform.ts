import type { Listener, Ports } from '../../runtime/control/pod-config.ts';
import type { Problem } from '../../runtime/control/report.ts';
import type { Settings, Sizes } from '../../runtime/control/settings.ts';
import type { ShardRecord } from '../../runtime/control/shard.ts';
import type { BrokerCluster } from '../api/broker-cluster.ts';
import type { Cluster, ResourceKind } from '../api/kinds.ts';
import type { Status } from '../api/status.ts';

/** Where members run: Kubernetes, or this machine. Every action can be repeated harmlessly. */
export interface Platform {
  /** Resolves once everything can be observed. */
  start(watcher: Watcher): Promise<void>;
  stop(): Promise<void>;

  resource(key: ResourceKey): StoredResource | undefined;
  resources(kind: ResourceKind, namespace?: string): StoredResource[];
  members(cluster: Cluster): Member[];
  /** Those that exist, as they were last run. */
  groups(cluster: Cluster): Group[];
  /** The cluster is reported as changed whenever a ConfigMap that it has read does. */
  readConfigMap(cluster: Cluster, name: string): Promise<ConfigMapContent | undefined>;

  /** A Secret of the user's. */
  readSecret(cluster: Cluster, name: string): Promise<Files | undefined>;

  /** Creates the Secret unless it exists. An existing one keeps its data, unless the plan renews it. */
  ensureSecret(cluster: Cluster, plan: SecretPlan): Promise<Secret>;
  /** Makes a Secret of the cluster's own hold this data and no other. */
  writeSecret(cluster: Cluster, name: string, data: Files): Promise<void>;
  expose(cluster: Cluster, plan: ServicePlan): Promise<ServiceAddress>;
  /** Removes a Service, if there is one. */
  withdraw(cluster: Cluster, service: string): Promise<void>;
  /**
   * Closes the internal ports to strangers, as far as the spec asks and the platform can. Gives the names of
   * others' policies that close the remaining ports, which it then leaves closed.
   */
  fence(cluster: Cluster, name: string): Promise<readonly string[]>;
  run(cluster: Cluster, plan: GroupPlan): Promise<GroupState>;
  /** Has evictions leave this many ready members of a group. Left out, they may take one at a time. */
  budget(cluster: Cluster, group: string, minAvailable?: number): Promise<void>;
  /** Makes the volumes and records follow the deletion policy. */
  retain(cluster: Cluster): Promise<void>;
  /** Removes a shard. Its volumes and record follow the deletion policy. */
  remove(cluster: Cluster, shard: string): Promise<void>;
  /** Asks the member to shut down. Its successor has the same volume and runs the present plan. */
  replace(cluster: Cluster, member: Member): Promise<void>;

  /** Reads from the store itself, never from a cache. */
  readShard(cluster: Cluster, shard: string): Promise<StoredShard | undefined>;
  /** Fails unless the stored revision is `replaces`, or there is no record and none is given. */
  writeShard(cluster: Cluster, shard: string, record: ShardRecord, replaces?: string): Promise<StoredShard>;
  /** Points the shard's Services at one member. Free when it already does. */
  route(cluster: Cluster, shard: string, member: string): Promise<void>;

  writeStatus(resource: StoredResource, status: Status): Promise<void>;
  /** Best effort: nothing waits for it. */
  recordEvent(resource: ResourceIdentity, event: ResourceEvent): void;
}

export interface Watcher {
  /** The resource, or something that it owns or reads, appeared, changed or went. */
  changed(key: ResourceKey): void;
  /** The platform saw it being deleted, in this last state. `changed` follows. */
  deleted(resource: StoredResource): void;
  shardChanged(cluster: ResourceKey, shard: string, revision: string | undefined): void;
}

export interface ResourceKey {
  readonly kind: ResourceKind;
  readonly namespace: string;
  readonly name: string;
}

export interface ResourceIdentity {
  readonly kind: ResourceKind;
  readonly metadata: { readonly name: string; readonly namespace: string; readonly uid?: string };
}

/** As the platform holds it: its spec has not been checked. */
export interface StoredResource extends ResourceIdentity {
  readonly metadata: ResourceIdentity['metadata'] & {
    readonly generation?: number;
    readonly deletionTimestamp?: string;
  };
  readonly status?: Status;
}

export type Files = Readonly<Record<string, string>>;

export interface ConfigMapContent {
  readonly data?: Files;
  readonly binaryData?: Files;
}

export interface SecretPlan {
  readonly name: string;
  /** Whether it outlives the cluster. */
  readonly retained: boolean;
  readonly generate: () => Promise<Files>;
  /** Gives new data if the present data is due for that. */
  readonly renew?: (data: Files) => Promise<Files | undefined>;
}

export interface Secret {
  readonly data: Files;
  /** Where a user finds it. */
  readonly location: string;
}

export interface ServicePlan {
  readonly name: string;
  readonly listeners: readonly Listener[];
  /** It leads where `route` says for this shard. Left out, it leads to any ready member. */
  readonly shard?: string;
  readonly external?: BrokerCluster['spec']['external'];
}

export interface ServiceAddress {
  readonly host: string;
  readonly ip: string;
  readonly ports: Ports;
  /** Of an external Service, once it has one. A node port has no host. */
  readonly outside?: { readonly host?: string; readonly port?: number };
}

export type ModuleSource = { readonly path: string } | { readonly files: Files; readonly entry: string };

/** Members that are alike: all of an RpcCluster's, or one shard's. */
export interface GroupPlan {
  readonly name: string;
  readonly replicas: number;
  readonly listeners: readonly Listener[];
  /** Members get only the keys in TLS_FILES. They follow renewals, but a new CA replaces them. */
  readonly tls: { readonly secretName: string; readonly ca: string };
  readonly workload:
    | {
        readonly kind: 'RpcCluster';
        readonly module: ModuleSource;
        readonly env: Files;
        /** Changes with `env`, and gives nothing of it away. */
        readonly envFingerprint: string;
        readonly brokerKeys?: { readonly name: string; readonly data: Files };
      }
    | { readonly kind: 'BrokerCluster'; readonly keysSecretName: string };
  /** What a member starts with. Changing these replaces no member. */
  readonly settings: Settings;
  readonly sizes: Sizes;
}

export interface GroupState {
  /** The revision of the members that run the plan. */
  readonly revision: string;
  /** Members that have been ready long enough for Services to lead to them. */
  readonly available: number;
  readonly problem?: Problem;
  readonly selector?: string;
  readonly volumeSize?: string;
  /** Of the whole cluster: the claims that have or had a volume. */
  readonly boundVolumes?: number;
  /** A new operator has another pod spec for it, and it waits its turn. */
  readonly awaitsUpgrade?: boolean;
}

export interface Group extends GroupState {
  readonly name: string;
  readonly replicas: number;
}

export interface Member {
  readonly name: string;
  readonly group: string;
  readonly revision: string;
  /** Absent until it has an address. */
  readonly host?: string;
  /** Absent until it is scheduled, and where there are no nodes. */
  readonly node?: string;
  readonly ports: Ports;
  readonly ready: boolean;
  readonly terminating: boolean;
  /** Why the platform cannot run it. */
  readonly problem?: Problem;
}

export interface StoredShard {
  readonly record: ShardRecord;
  readonly revision: string;
}

export interface ResourceEvent {
  readonly type: 'Normal' | 'Warning';
  readonly reason: string;
  readonly message: string;
}
