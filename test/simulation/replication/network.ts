// Ordered connections between simulated replicas. Nothing arrives until a step delivers it.
import type { Effect, LinkId, Shipment, Signal } from '../../../runtime/broker/replication/protocol.ts';
import type { Entry, Process } from './member.ts';

type Packet = Signal | Shipment<Entry[]> | 'closed';

/** One end of a connection. */
interface End {
  readonly name: string;
  /** Undefined if nothing was listening. */
  readonly process: Process | undefined;
  readonly link: LinkId;
  readonly inbox: Packet[];
  other: End;
  open: boolean;
  isBroken?: boolean;
}

export class Network {
  #ends: End[] = [];
  #lastAccepted = 0;
  readonly #listener: (name: string) => Process | undefined;

  constructor(listener: (name: string) => Process | undefined) {
    this.#listener = listener;
  }

  perform(process: Process, effect: Effect<Entry[]>) {
    if (effect.kind === 'dial') return this.#dial(process, effect.link, effect.host);
    const end = this.#ends.find(
      (it) => it.process === process && 'link' in effect && it.link === effect.link,
    );
    if (!end?.open || end.isBroken) return;
    if (effect.kind === 'close') this.#close(end);
    if (effect.kind === 'send') end.other.inbox.push(effect.signal);
    // What it would ship has been deleted, so the read fails.
    if (effect.kind === 'ship' && effect.to > effect.from && effect.from < process.start) {
      end.other.inbox.push('closed');
      end.inbox.splice(0, Infinity, 'closed');
      end.isBroken = true;
    } else if (effect.kind === 'ship') {
      const records = process.entries.slice(effect.from, effect.to);
      end.other.inbox.push({ type: 'records', records, commit: effect.commit });
    }
  }

  /** A killed process has its connections closed for it; a lost node just goes silent. */
  detach(process: Process, silently: boolean) {
    for (const end of this.#ends) {
      if (end.process !== process) continue;
      if (silently) end.open = false;
      else this.#close(end);
    }
  }

  /** The deliveries that could happen now. */
  steps() {
    this.#ends = this.#ends.filter((end) => end.open);
    return this.#ends
      .filter((end) => end.inbox.length > 0)
      .map((end) => ({ name: `${end.other.name}>${end.name}`, run: () => this.#deliver(end) }));
  }

  #deliver(end: End) {
    const packet = end.inbox.shift()!;
    if (packet === 'closed') {
      end.open = false;
      end.process!.replica.linkClosed(end.link);
    } else {
      end.process!.receive(end.link, packet);
    }
  }

  #dial(process: Process, link: LinkId, host: string) {
    const target = this.#listener(host);
    const near = { name: process.name, process, link, inbox: [], open: true } as unknown as End;
    const far: End = {
      name: host,
      process: target,
      link: ++this.#lastAccepted,
      inbox: [],
      open: true,
      other: near,
    };
    near.other = far;
    this.#ends.push(near, far);
    if (!target) this.#close(far);
  }

  #close(end: End) {
    if (end.open) end.other.inbox.push('closed');
    end.open = false;
  }
}
