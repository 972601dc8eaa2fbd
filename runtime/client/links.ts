import { isIP, isIPv6 } from 'node:net';
import { checkServerIdentity, type ConnectionOptions, type PeerCertificate } from 'node:tls';
import type { ClientOptions } from 'ws';
import { backoffMs } from '../control/backoff.ts';
import type { Peer } from '../control/settings.ts';
import { Link } from './link.ts';

const LIVENESS_INTERVAL_MS = 1000;
const REDIAL = { firstMs: 100, maxMs: 30_000 };
const MAX_PEERS = 64;

export interface LinksOptions {
  readonly url: URL;
  readonly headers: Record<string, string>;
  readonly tls: ConnectionOptions;
  readonly discover: boolean;
  /** This is called when a link becomes usable. */
  readonly opened: () => void;
  /** This is called when no link is usable and the URL could not be reached. */
  readonly unreachable: (why: string, status: number | undefined) => void;
}

/** Keeps a connection to each pod that can be reached directly, and one through the URL while there is no other. */
export class Links {
  readonly #options: LinksOptions;
  /** These links take calls or are connecting. Each maps to the peer that it dialled. */
  readonly #active = new Map<Link, Peer | undefined>();
  readonly #all = new Set<Link>();
  readonly #failures = new Map<string, { count: number; retryAt: number }>();
  readonly #livenessTimer = setInterval(() => this.#tick(), LIVENESS_INTERVAL_MS).unref();
  /** The seed makes the clients of a large cluster choose different pods. */
  readonly #seed = Math.random();
  #peers: readonly Peer[] = [];
  #turn = 0;

  constructor(options: LinksOptions) {
    this.#options = options;
  }

  get members(): string[] {
    return this.#usable()
      .map((link) => link.member!)
      .toSorted();
  }

  /**
   * Chooses the link with the fewest calls in flight, preferring those that have not just refused one. If there is
   * none, it dials the URL.
   */
  choose(now: number): Link | undefined {
    const links = this.#usable();
    const cost = (link: Link): number => (link.busyUntil > now ? link.load + 2 ** 30 : link.load);
    let best = links[this.#turn++ % links.length];
    for (const link of links) if (cost(link) < cost(best!)) best = link;
    if (!best && !this.#active.values().some((peer) => !peer)) this.#dial(undefined);
    return best;
  }

  async close(): Promise<void> {
    clearInterval(this.#livenessTimer);
    this.#peers = [];
    this.#active.clear();
    for (const link of this.#all) link.close();
    await Promise.all([...this.#all].map((link) => link.closed));
  }

  #usable(): Link[] {
    const links = [];
    for (const link of this.#active.keys()) if (link.isUsable) links.push(link);
    return links;
  }

  #tick(): void {
    for (const link of this.#all) link.checkLiveness(LIVENESS_INTERVAL_MS);
    this.#matchPeers();
  }

  /** Retires a second link to one pod, and links to pods that have left the list. */
  #retireSpares(listed: ReadonlySet<string | undefined>): void {
    const usable = this.#usable();
    const hasListed = usable.some(({ member }) => listed.has(member));
    const seen = new Set<string | undefined>();
    for (const link of usable) {
      if (seen.has(link.member) || (hasListed && !listed.has(link.member))) {
        this.#active.delete(link);
        link.retire();
      }
      seen.add(link.member);
    }
  }

  #matchPeers(): void {
    const names = new Set(this.#peers.map(({ name }) => name));
    this.#retireSpares(names);
    const covered = new Set(this.#active.entries().map(([link, peer]) => link.member ?? peer?.name));
    for (const name of this.#failures.keys()) if (!names.has(name)) this.#failures.delete(name);
    for (const peer of this.#peers) {
      if (!covered.has(peer.name) && performance.now() >= (this.#failures.get(peer.name)?.retryAt ?? 0))
        this.#dial(peer);
    }
  }

  #dial(peer: Peer | undefined): void {
    const { url, headers, tls, discover } = this.#options;
    const name = tls.servername ?? url.hostname.replace(/^\[|\]$/g, '');
    // A pod shows the certificate of the Service's name.
    const identity = {
      servername: isIP(name) ? '' : name,
      checkServerIdentity: (_: string, cert: PeerCertificate) => checkServerIdentity(name, cert),
    };
    const address = peer
      ? `${url.protocol}//${isIPv6(peer.host) ? `[${peer.host}]` : peer.host}:${peer.port}/`
      : url.href;
    const link = new Link(address, { ...identity, ...tls, headers } as unknown as ClientOptions, {
      onPeers: (_, { self, peers }) => {
        if (!this.#active.has(link)) return;
        // Pod addresses are reused, so the pod that answered may not be the one that was dialled.
        if (peer && self !== peer.name) return this.#lose(link, peer, true);
        if (peer) this.#failures.delete(peer.name);
        // An empty list is ignored, because a pod that has just started knows of no peers.
        if (discover && peers.length > 0) this.#peers = this.#sample(peers);
        this.#matchPeers();
        this.#options.opened();
      },
      lost: (_, why, status) => {
        if (!this.#active.has(link)) return;
        const hasFailed = link.member === undefined;
        this.#lose(link, peer, hasFailed);
        if (hasFailed && !peer && this.#usable().length === 0) this.#options.unreachable(why, status);
      },
    });
    this.#active.set(link, peer);
    this.#all.add(link);
    void link.closed.then(() => this.#all.delete(link));
  }

  #lose(link: Link, peer: Peer | undefined, hasFailed: boolean): void {
    this.#active.delete(link);
    link.retire();
    if (peer && hasFailed) {
      const count = (this.#failures.get(peer.name)?.count ?? 0) + 1;
      this.#failures.set(peer.name, { count, retryAt: performance.now() + backoffMs(REDIAL, count) });
    }
    if (!hasFailed) this.#matchPeers();
  }

  #sample(peers: readonly Peer[]): Peer[] {
    const first = Math.floor(this.#seed * peers.length);
    return [...peers.slice(first), ...peers.slice(0, first)].slice(0, MAX_PEERS);
  }
}
