import { randomUUID } from 'node:crypto';
import { setTimeout } from 'node:timers/promises';
import type { TLSSocket } from 'node:tls';
import type { Logger } from 'pino';
import type { ReplicaLoad } from '../../control/report.ts';
import type { Page, PageRequest } from '../store/pages.ts';
import type { Store } from '../store/store.ts';
import type { Copies } from '../storage/repairs.ts';
import { AckTimes } from './ack-times.ts';
import { greetOldFollower } from './old-follower.ts';
import { PeerLink } from './peer-link.ts';
import type { PeerPort } from './peer-port.ts';
import type { Effect, Hello, LinkId, ReplicationPolicy } from './protocol.ts';
import { Replica } from './replica.ts';
import { performEffect } from './store-effects.ts';
import type { EffectTargets, LinkEffect } from './store-effects.ts';
import { OLD_REPLICATION_PROTOCOL, REPLICATION_PROTOCOL } from './wire.ts';

const MAX_LINKS = 64;
const TLS_RECORD_BYTES = 16 * 1024;

export interface ReplicatorOptions {
  readonly memberName: string;
  readonly store: Store;
  readonly port: PeerPort;
  readonly log: Logger;
  readonly policy: () => ReplicationPolicy;
  /** This is called after input from the network or the disk has reached the replica. */
  readonly onChange: () => void;
}

/** Connects the replica's state machine to the store and, over mutual TLS, to its siblings. */
export class Replicator implements Copies {
  readonly replica: Replica<Buffer>;
  readonly #options: ReplicatorOptions;
  readonly #incarnation = randomUUID();
  readonly #links = new Map<LinkId, PeerLink>();
  readonly #ackTimes = new Map<LinkId, AckTimes>();
  readonly #readRoom = Buffer.allocUnsafeSlow(TLS_RECORD_BYTES);
  readonly #oldMembers = new Set<string>();
  #lastAccepted: LinkId = 0;

  constructor(options: ReplicatorOptions) {
    const { memberName, store, policy } = options;
    const { diskId, fencedEpoch, record } = store.identity;
    this.#options = options;
    const self = { name: memberName, diskId, incarnation: this.#incarnation };
    const targets: EffectTargets = {
      store,
      incarnation: this.#incarnation,
      onLink: (effect) => this.#performOnLink(effect),
      onFenceSaved: (epoch) => {
        this.replica.fenceSaved(epoch);
        options.onChange();
      },
    };
    const emit = (effect: Effect<Buffer>): void => {
      if (effect.kind === 'restart')
        options.log.info({ from: effect.offset }, "copying the master's log from its start");
      if (effect.kind === 'skip')
        options.log.info(
          { from: effect.skip.start },
          "copying the master's log from a snapshot, and the messages before it",
        );
      performEffect(effect, targets);
    };
    this.replica = new Replica({ self, log: store.log, policy, emit }, fencedEpoch, record);
    store.repairs.copies = this;
    store.backfiller.peers = () =>
      [...this.#links.values()].filter(({ sharesLog }) => sharesLog).map(({ copies }) => copies.page);
    options.port.serve(REPLICATION_PROTOCOL, (socket) =>
      this.#links.size < MAX_LINKS ? this.#attach(++this.#lastAccepted, socket) : socket.destroy(),
    );
    options.port.serve(OLD_REPLICATION_PROTOCOL, (socket) =>
      greetOldFollower(socket, (hello) => this.#isMasterOfOld(hello)),
    );
  }

  get isComplete(): boolean {
    return this.replica.reachesWholeSet;
  }

  async *fetch(offset: number): AsyncGenerator<Buffer> {
    for (const peer of this.#links.values()) if (peer.sharesLog) yield await peer.copies.records(offset);
  }

  takeLoad(): ReplicaLoad[] {
    return [...this.#ackTimes.values()].map((times) => times.take(this.#options.store.log.end));
  }

  /** Closes without telling the replica, so that it asks for nothing more. */
  close(): void {
    for (const peer of this.#links.values()) peer.close();
    this.#links.clear();
  }

  #isMasterOfOld({ name, record }: Hello): boolean {
    const isMaster = this.replica.isMaster && record.master?.incarnation === this.#incarnation;
    if (!isMaster || record.epoch !== this.replica.record?.epoch) return false;
    if (!this.#oldMembers.has(name))
      this.#options.log.warn(
        { follower: name },
        'a member of release 0.1 cannot read this log, so it only forwards clients until it is upgraded',
      );
    this.#oldMembers.add(name);
    return true;
  }

  /** A backfill is paced like any catch-up, unless writes are waiting for it. */
  async #servePage(request: PageRequest): Promise<Page> {
    const { store, policy } = this.#options;
    const dueMs = performance.now();
    const page = await store.pages.read(request);
    const waitMs = dueMs + (1000 * page.frames.length) / policy().catchUpBytesPerSecond - performance.now();
    if (this.replica.writable && waitMs > 0) await setTimeout(waitMs);
    return page;
  }

  #performOnLink(effect: LinkEffect): void {
    switch (effect.kind) {
      case 'ship':
        if (effect.to > effect.from) this.#ackTimes.get(effect.link)?.shipped(effect.to);
        return this.#links.get(effect.link)?.ship(effect.to, effect.commit);
      case 'send':
        return this.#links.get(effect.link)?.send(effect.signal);
      case 'close':
        return this.#links.get(effect.link)?.close();
      case 'dial':
        return this.#attach(
          effect.link,
          this.#options.port.dial(effect, [REPLICATION_PROTOCOL, OLD_REPLICATION_PROTOCOL], this.#readRoom),
        );
    }
  }

  #attach(link: LinkId, socket: TLSSocket): void {
    const { store, onChange } = this.#options;
    const peer = new PeerLink(
      socket,
      store,
      { records: (offset) => store.reader.copyFrom(offset), page: (request) => this.#servePage(request) },
      (message) => {
        if (message.type === 'hello') this.#ackTimes.set(link, new AckTimes(message.name));
        if (message.type === 'ack') this.#ackTimes.get(link)?.acknowledged(message.offset);
        this.replica.receive(link, message);
        // The store tells of new records once they are written. To apply earlier ones now would hold that write up.
        if (message.type !== 'records' || message.records.length === 0) onChange();
      },
      (error) => {
        this.#ackTimes.delete(link);
        if (!this.#links.delete(link)) return;
        if (error) this.#options.port.noteFailure(error);
        this.replica.linkClosed(link);
        onChange();
      },
    );
    this.#links.set(link, peer);
  }
}
