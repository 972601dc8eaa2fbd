import { z } from 'zod';
import { Settings, Sizes } from './settings.ts';

/** A pod is `node dist/runtime/main.js` with these two variables set. */
export const POD_ENV = { configPath: 'SLUICE_POD_CONFIG', memberName: 'SLUICE_MEMBER_NAME' } as const;

/**
 * A broker is started with these. V8 otherwise has four helper threads however few cores there are, and while they collect
 * garbage the IO threads wait for a core. With 0 it has one less than the cores.
 */
export const BROKER_NODE_FLAGS = ['--v8-pool-size=0'];

export const DEFAULT_PORTS = {
  http: 8080,
  grpc: 50_051,
  nameService: 9876,
  remoting: 10911,
  messaging: 8081,
  replication: 10912,
  external: 10919,
  probes: 9464,
  control: 9465,
} as const;
export type Listener = keyof typeof DEFAULT_PORTS;

/** A pod listens on the ports that are named here. The system chooses a port that is given as 0. */
export const Ports = z.partialRecord(
  z.enum(Object.keys(DEFAULT_PORTS) as [Listener, ...Listener[]]),
  z.int().min(0).max(65_535),
);
export type Ports = z.infer<typeof Ports>;

/** These files are in `tlsDir`. Every member of a cluster has the same certificate. */
export const TLS_FILES = { ca: 'ca.crt', cert: 'tls.crt', key: 'tls.key' } as const;

/**
 * A cluster's CA issues certificates with these common names and DNS names. The control port admits only the operator,
 * so that code in a pod cannot direct its siblings.
 */
export const TLS_NAMES = { member: 'member.sluice.internal', operator: 'operator.sluice.internal' } as const;

/** A user's Secret has these keys. */
export const CREDENTIAL_FILES = { accessKey: 'accessKey', secretKey: 'secretKey' } as const;

export interface KeyPair {
  readonly accessKey: string;
  readonly secretKey: string;
}

/** A spare pair is the one that is to come, or one that has left the user's Secret and works until `untilMs`. */
const SparePair = z.object({
  accessKey: z.string(),
  secretKey: z.string(),
  retiredAtMs: z.number().optional(),
  untilMs: z.number().optional(),
});
export type SparePair = z.infer<typeof SparePair>;

/** Only a BrokerUser has a namespace in its name. */
export function isBrokerUser(user: string): boolean {
  return user.includes('/');
}

/**
 * Returns the name of one of a user's files in `keysDir`, which has the keys of all users. A Secret's key cannot hold
 * the "/" of a BrokerUser's name, and no name in Kubernetes holds a "_".
 */
export function keyFile(user: string, key: keyof KeyPair | 'sparePairs' | 'uid'): string {
  return `${user.replace('/', '_')}.${key}`;
}

/** A damaged file counts as empty, so that it shuts out no other user. */
export function sparePairsOf(files: Readonly<Record<string, string>>, user: string): SparePair[] {
  const text = files[keyFile(user, 'sparePairs')];
  try {
    return text === undefined ? [] : z.array(SparePair).parse(JSON.parse(text));
  } catch {
    return [];
  }
}

export const Isolation = z.enum(['Thread', 'Process']);

export const RpcWorkload = z.object({
  kind: z.literal('RpcCluster'),
  modulePath: z.string(),
  /** These .proto files are served besides those that the module names. */
  protoPaths: z.array(z.string()).optional(),
  isolation: Isolation.optional(),
  /** If this is left out, a worker's memory limit follows the container's. */
  workerMemoryBytes: z.number().optional(),
  /** If this is set, the module is reloaded when a file that it imports changes. */
  watch: z.boolean().optional(),
  /** With this, one worker serves every method with no timeout, and a debugger can attach to it at this port. */
  debugPort: z.int().optional(),
  /** This folder has a file for each caller, which holds that caller's bearer token. */
  tokensDir: z.string().optional(),
  /** This folder has the CREDENTIAL_FILES with which the pod signs in to its broker. */
  keysDir: z.string().optional(),
  /** This folder has the `cert` and `key` of TLS_FILES for the client ports. */
  serverTlsDir: z.string().optional(),
});
export type RpcWorkload = z.infer<typeof RpcWorkload>;

export const BrokerWorkload = z.object({
  kind: z.literal('BrokerCluster'),
  /** A shard's name is what RocketMQ calls the broker name. */
  shardName: z.string(),
  dataDir: z.string(),
  keysDir: z.string(),
  serverTlsDir: z.string().optional(),
});
export type BrokerWorkload = z.infer<typeof BrokerWorkload>;

/**
 * A pod reads this once, at start. It includes the live settings, so that a pod can start while the operator is away.
 */
export const PodConfig = z.object({
  clusterName: z.string(),
  /** If this is left out, the pod listens on every address. */
  host: z.string().optional(),
  /** `sluice dev` sets this. HTTP requests must then be addressed to this machine, or to one of these names. */
  allowedHosts: z.array(z.string()).optional(),
  ports: Ports,
  tlsDir: z.string(),
  workload: z.discriminatedUnion('kind', [RpcWorkload, BrokerWorkload]),
  settings: Settings,
  sizes: Sizes,
});
export type PodConfig = z.infer<typeof PodConfig>;

/** A pod with an IPC channel sends this to its parent once it listens, and exits when the channel closes. */
export const Listening = z.object({ ports: Ports });
export type Listening = z.infer<typeof Listening>;
