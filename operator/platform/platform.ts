import type { Listener, Ports } from '../../runtime/control/pod-config.ts';
import type { Problem } from '../../runtime/control/report.ts';
import type { Settings, Sizes } from '../../runtime/control/settings.ts';
import type { ShardRecord } from '../../runtime/control/shard.ts';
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
  /** The cluster is reported as changed whenever the ConfigMap that it last read does. */
  readConfigMap(cluster: Cluster, name: string): Promise<Files | undefined>;

  /** A Secret of the user's. */
  readSecret(cluster: Cluster, name: string): Promise<Files | undefined>;

  /** Creates the Secret unless it exists. An existing one keeps its data. */
  ensureSecret(cluster: Cluster, plan: SecretPlan): Promise<Secret>;
  /** Makes a Secret of the cluster's own hold this data and no other. */
  writeSecret(cluster: Cluster, name: string, data: Files): Promise<void>;
  expose(cluster: Cluster, plan: ServicePlan): Promise<ServiceAddress>;
  run(cluster: Cluster, plan: GroupPlan): Promise<GroupState>;
  /** Asks the member to shut down. Its successor has the same volume and runs the present plan. */
  replace(cluster: Cluster, member: Member): Promise<void>;

  /** Reads from the store itself, never from a cache. */
  readShard(cluster: Cluster, shard: string): Promise<StoredShard | undefined>;
  /** Fails unless the stored revision is `replaces`, or there is no record and none is given. */
  writeShard(cluster: Cluster, shard: string, record: ShardRecord, replaces?: string): Promise<StoredShard>;
  /** Points the shard's Service at one member. Free when it already does. */
  route(cluster: Cluster, shard: string, member: string): Promise<void>;

  writeStatus(resource: StoredResource, status: Status): Promise<void>;
  /** Best effort: nothing waits for it. */
  recordEvent(resource: ResourceIdentity, event: ResourceEvent): void;
}

export interface Watcher {
  /** The resource, or something that it owns or reads, appeared, changed or went. */
  changed(key: ResourceKey): void;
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

export interface SecretPlan {
  readonly name: string;
  /** Whether it outlives the cluster. */
  readonly retained: boolean;
  readonly generate: () => Promise<Files>;
}

export interface Secret {
  readonly data: Files;
  /** Where a user finds it. */
  readonly location: string;
}

export interface ServicePlan {
  readonly name: string;
  readonly listeners: readonly Listener[];
  /** `Ready`: any ready member of the cluster. `Routed`: as `route` says for the shard of this name. */
  readonly leadsTo: 'Ready' | 'Routed';
}

export interface ServiceAddress {
  readonly host: string;
  readonly ip: string;
  readonly ports: Ports;
}

export type ModuleSource = { readonly path: string } | { readonly files: Files; readonly entry: string };

/** Members that are alike: all of an RpcCluster's, or one shard's. */
export interface GroupPlan {
  readonly name: string;
  readonly replicas: number;
  readonly listeners: readonly Listener[];
  /** Members get only the keys in TLS_FILES. They read them once, so a new CA must replace them. */
  readonly tls: { readonly secretName: string; readonly ca: string };
  readonly workload:
    | { readonly kind: 'RpcCluster'; readonly module: ModuleSource }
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
}

export interface Member {
  readonly name: string;
  readonly group: string;
  readonly revision: string;
  /** Absent until it has an address. */
  readonly host?: string;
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
