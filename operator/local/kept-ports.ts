import { join } from 'node:path';
import pLimit from 'p-limit';
import { z } from 'zod';
import { isFree } from '../../runtime/control/free-port.ts';
import type { Listener } from '../../runtime/control/pod-config.ts';
import { messageOf } from '../platform/errors.ts';
import type { ResourceEvent, ResourceIdentity } from '../platform/platform.ts';
import { readTextIfPresent, writeDurably } from './data-dir.ts';
import { LOOPBACK } from './forwarder.ts';

/** Ports of clusters that have left the manifests are kept too, and the least recently used go first. */
const MAX_KEPT_PORTS = 2000;
/** A port below 1024 needs root, and a VIP port is two below the one that is kept. */
const PortsFile = z.record(z.string(), z.int().min(1026).max(65_535));

/** This is one listener of a Service or of a member. */
export interface PortOwner {
  readonly cluster: ResourceIdentity;
  readonly name: string;
  readonly listener: Listener;
}

/** Remembers ports from run to run. Until it is opened it has none and keeps none, as `--ephemeral-ports` asks. */
export class KeptPorts {
  readonly #path: string;
  readonly #report: (cluster: ResourceIdentity, event: ResourceEvent) => void;
  readonly #inTurn = pLimit(1);
  #ports: Map<string, number> | undefined;

  constructor(dataDir: string, report: (cluster: ResourceIdentity, event: ResourceEvent) => void) {
    this.#path = join(dataDir, 'ports.json');
    this.#report = report;
  }

  async open(repaired: (message: string) => void): Promise<void> {
    try {
      const text = (await readTextIfPresent(this.#path)) ?? '{}';
      this.#ports = new Map(Object.entries(PortsFile.parse(JSON.parse(text))));
    } catch {
      this.#ports = new Map();
      repaired(`${this.#path} was damaged, so the ports are chosen again`);
    }
  }

  get(owner: PortOwner): number | undefined {
    return this.#ports?.get(keyOf(owner));
  }

  /** Returns the kept port if a process could listen on it now, or else 0 so that the system chooses. */
  async getIfFree(owner: PortOwner): Promise<number> {
    const port = this.get(owner);
    return port !== undefined && (await isFree(port, LOOPBACK)) ? port : 0;
  }

  /** Records the port that the owner listens on, and tells the user if it had another. It never rejects. */
  async keep(owner: PortOwner, port: number): Promise<void> {
    const ports = this.#ports;
    if (!ports) return;
    const warn = (reason: string, message: string): void =>
      this.#report(owner.cluster, { type: 'Warning', reason, message });
    const before = this.get(owner);
    ports.delete(keyOf(owner));
    ports.set(keyOf(owner), port);
    if (before === port) return;
    if (before !== undefined)
      warn('PortChanged', describeChange(owner, before, port, await isFree(before, LOOPBACK)));
    await this.#inTurn(() => {
      const kept = Object.fromEntries([...ports].slice(-MAX_KEPT_PORTS));
      return writeDurably(this.#path, `${JSON.stringify(kept, undefined, 2)}\n`);
    }).catch((error: unknown) => warn('PortNotKept', `cannot write ${this.#path}: ${messageOf(error)}`));
  }

  /** Waits for the writes that are under way. */
  async close(): Promise<void> {
    await this.#inTurn(() => undefined);
  }
}

function keyOf({ cluster, name, listener }: PortOwner): string {
  return `${cluster.metadata.namespace}/${name}/${listener}`;
}

/** A port that is free was given up for a standard one, or because the VIP port below it is taken. */
function describeChange(
  { name, listener }: PortOwner,
  from: number,
  to: number,
  isFromFree: boolean,
): string {
  const what = `the ${listener === 'probes' ? 'metrics' : listener} port of ${name}`;
  return isFromFree
    ? `${what} was ${from}, and is now ${to}`
    : `port ${from} is in use, so ${what} is now ${to}`;
}
