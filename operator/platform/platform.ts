import type { Listener, Ports } from '../../runtime/control/pod-config.ts';
import type { Problem } from '../../runtime/control/report.ts';
import type { Settings, Sizes } from '../../runtime/control/settings.ts';
import type { ShardRecord } from '../../runtime/control/shard.ts';
import type { BrokerCluster } from '../api/broker-cluster.ts';
import type { BrokerUser } from '../api/broker-user.ts';
import type { Cluster, ResourceKind } from '../api/kinds.ts';
import type { Status } from '../api/status.ts';

/** A platform runs members, on Kubernetes or on this machine. Every action can be repeated harmlessly. */
export interface Platform {
  /** Resolves once everything can be observed. */
  start(watcher: Watcher): Promise<void>;
  stop(): Promise<void>;

  resource(key: ResourceKey): StoredResource | undefined;
  resources(kind: ResourceKind, namespace?: string): StoredResource[];
  members(cluster: Cluster): Member[];
  /** Returns the cluster's groups that exist, as they were last run. */
  groups(cluster: Cluster): Group[];
  /** Reads a ConfigMap. From then on, the cluster is reported as changed whenever that ConfigMap changes. */
  readConfigMap(cluster: Cluster, name: string): Promise<ConfigMapContent | undefined>;

  /** Reads a Secret in the cluster's namespace. */
  readSecret(cluster: Cluster, name: string): Promise<Files | undefined>;

  /** Creates the Secret unless it exists. An existing one keeps its data, unless the plan renews it. */
  ensureSecret(cluster: Cluster, plan: SecretPlan): Promise<Secret>;
  /** Writes a Secret that the cluster owns, so that it holds this data and no other. */
  writeSecret(cluster: Cluster, name: string, data: Files): Promise<void>;
  readUserSecret(user: BrokerUser): Promise<UserSecret | undefined>;
  /**
   * Puts the keys of a user's present `keyVersion` in its generated Secret. It fails unless the Secret is still `replaces`, or
   * there is none and none is given.
   */
  writeUserSecret(user: BrokerUser, data: Files, replaces: UserSecret | undefined): Promise<UserSecret>;
  expose(cluster: Cluster, plan: ServicePlan): Promise<ServiceAddress>;
  /** Removes a Service, if there is one. */
  withdraw(cluster: Cluster, service: string): Promise<void>;
  /**
   * Closes the internal ports to outsiders, as far as the spec asks and the platform can. Resolves to the names of
   * other policies that close the remaining ports, which then stay closed.
   */
  applyNetworkPolicy(cluster: Cluster, name: string): Promise<readonly string[]>;
  run(cluster: Cluster, plan: GroupPlan): Promise<GroupState>;
  /**
   * Makes evictions leave this many ready members of a group. With no number, evictions may take one member at a time.
   */
  budget(cluster: Cluster, group: string, minAvailable?: number): Promise<void>;
  /** Makes the volumes and records follow the deletion policy. */
  retain(cluster: Cluster): Promise<void>;
  /** Removes a shard. Its volumes and record follow the deletion policy. */
  remove(cluster: Cluster, shard: string): Promise<void>;
  /** Asks the member to shut down. Its successor has the same volume and runs the present plan. */
  replace(cluster: Cluster, member: Member): Promise<void>;

  /** Reads from the store itself, never from a cache. */
  readShard(cluster: Cluster, shard: string): Promise<StoredShard | undefined>;
  /**
   * Writes a shard's record. It fails unless the stored revision is `replaces`, or there is no record and none is
   * given.
   */
  writeShard(cluster: Cluster, shard: string, record: ShardRecord, replaces?: string): Promise<StoredShard>;
  /** Points the shard's Services at one member. It makes no request if they point there already. */
  route(cluster: Cluster, shard: string, member: string): Promise<void>;

  writeStatus(resource: StoredResource, status: Status): Promise<void>;
  /** Records an event if it can. Nothing waits for the result. */
  recordEvent(resource: ResourceIdentity, event: ResourceEvent): void;
}

export interface Watcher {
  /** This is called when the resource, or something that it owns or reads, has appeared, changed or gone. */
  changed(key: ResourceKey): void;
  /** This is called with a resource's last state when the platform sees its deletion. A call of `changed` follows. */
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

/** This is a resource as the platform holds it. Its spec has not been checked. */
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
  /** A retained Secret outlives the cluster. */
  readonly retained: boolean;
  readonly generate: () => Promise<Files>;
  /** Returns new data if the present data is due for renewal. */
  readonly renew?: (data: Files) => Promise<Files | undefined>;
}

export interface Secret {
  readonly data: Files;
  /** This tells a user where to find the Secret. */
  readonly location: string;
}

export interface UserSecret extends Secret {
  /** Only a Secret that was generated for this user has one. */
  readonly keyVersion?: number;
  readonly revision: string;
}

export interface ServicePlan {
  readonly name: string;
  readonly listeners: readonly Listener[];
  /** A shard's Service leads to the member that `route` names. Any other Service leads to every ready member. */
  readonly shard?: string;
  readonly external?: BrokerCluster['spec']['external'];
}

export interface ServiceAddress {
  readonly host: string;
  readonly ip: string;
  readonly ports: Ports;
  /** This is the address of an external Service, once it has one. A node port has no host. */
  readonly outside?: { readonly host?: string; readonly port?: number };
}

export type ModuleSource = { readonly path: string } | { readonly files: Files; readonly entry: string };

/** A group is a set of alike members: all those of an RpcCluster, or those of one shard. */
export interface GroupPlan {
  readonly name: string;
  readonly replicas: number;
  readonly listeners: readonly Listener[];
  /** Members get only the keys in TLS_FILES. They pick up renewed certificates, but a new CA replaces the members. */
  readonly tls: { readonly secretName: string; readonly ca: string };
  readonly workload:
    | {
        readonly kind: 'RpcCluster';
        readonly module: ModuleSource;
        readonly env: Files;
        /** The fingerprint changes with `env`, and reveals none of its values. */
        readonly envFingerprint: string;
        readonly brokerKeys?: { readonly name: string; readonly data: Files };
      }
    | { readonly kind: 'BrokerCluster'; readonly keysSecretName: string };
  /** A member starts with these settings and sizes. Changing them replaces no member. */
  readonly settings: Settings;
  readonly sizes: Sizes;
}

export interface GroupState {
  /** Members that run the present plan have this revision. */
  readonly revision: string;
  /** This counts the members that have been ready long enough for Services to lead to them. */
  readonly available: number;
  readonly problem?: Problem;
  readonly selector?: string;
  readonly volumeSize?: string;
  /** This counts the claims of the whole cluster that have or had a volume. */
  readonly boundVolumes?: number;
  /** This is true while the group waits its turn to take a new operator's pod spec. */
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
  /** The host is absent until the member has an address. */
  readonly host?: string;
  /** The node is absent until the member is scheduled, and on a platform with no nodes. */
  readonly node?: string;
  readonly ports: Ports;
  readonly ready: boolean;
  readonly terminating: boolean;
  /** This says why the platform cannot run the member. */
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
