// Connections that behave as TCP's do: packets arrive in order, and those that meet a partition arrive once it ends.
import type { Random } from '../random.ts';
import type { Actor, Timeline } from '../timeline.ts';

const CLOSED = Symbol('closed');
/** A member takes skipped time for a stall, and refuses as too old what it reads just after. Clients wait that out. */
export const STALL_RECOVERY_MS = 350;

export interface Party extends Actor {
  readonly host: string;
  readonly sockets: Set<Socket<never, never>>;
}

/** One end of a connection. */
export class Socket<In, Out> {
  onPacket: (packet: In) => void = () => undefined;
  onClose: () => void = () => undefined;
  isOpen = true;
  readonly party: Party;
  other!: Socket<Out, In>;
  readonly #network: Network;
  readonly #inbox: (In | typeof CLOSED)[] = [];

  constructor(network: Network, party: Party) {
    this.#network = network;
    this.party = party;
    party.sockets.add(this as unknown as Socket<never, never>);
  }

  /** Tells whether the network holds the packet up. */
  send(packet: Out) {
    return this.isOpen && this.other.#expect(packet);
  }

  /** What has been sent still arrives. `onClose` is called only at the other end. */
  close() {
    if (!this.isOpen) return;
    this.#forget();
    this.other.#expect(CLOSED);
  }

  #forget() {
    this.isOpen = false;
    this.party.sockets.delete(this as unknown as Socket<never, never>);
  }

  #expect(packet: In | typeof CLOSED) {
    if (!this.isOpen) return false;
    this.#inbox.push(packet);
    return this.#network.carry(this.other.party, this.party, this.#arrive);
  }

  readonly #arrive = () => {
    const packet = this.#inbox.shift()!;
    if (!this.isOpen) return;
    if (packet !== CLOSED) return this.onPacket(packet);
    this.#forget();
    this.onClose();
  };
}

export class Network {
  readonly #timeline: Timeline;
  readonly #random: Random;
  readonly #maxLatencyMs: number;
  /** For each direction that is cut, the packets that wait. */
  readonly #cuts = new Map<string, (() => void)[]>();

  constructor(timeline: Timeline, random: Random, maxLatencyMs: number) {
    this.#timeline = timeline;
    this.#random = random;
    this.#maxLatencyMs = maxLatencyMs;
  }

  /** Returns the dialling end. With nobody listening, it is closed a moment later. */
  connect<In, Out>(from: Party, to: Party | undefined, accept: (socket: Socket<Out, In>) => void) {
    const nobody = { host: '', hasEnded: true, frozenSteps: undefined, sockets: new Set<never>() };
    const near = new Socket<In, Out>(this, from);
    const far = new Socket<Out, In>(this, to ?? nobody);
    [near.other, far.other] = [far, near];
    if (to) accept(far);
    else far.close();
    return near;
  }

  /** Tells whether it holds the packet up. */
  carry(from: { readonly host: string }, to: Party, arrive: () => void) {
    const waiting = this.#cuts.size > 0 && this.#cuts.get(`${from.host}>${to.host}`);
    if (waiting) {
      waiting.push(() => this.carry(from, to, arrive));
      return true;
    }
    const { nowMs, lastSkipEndMs } = this.#timeline;
    const pauseMs = from.host === 'clients' ? Math.max(0, lastSkipEndMs + STALL_RECOVERY_MS - nowMs) : 0;
    this.#timeline.input(pauseMs + this.#random.between(0.05, this.#maxLatencyMs), arrive, to);
    return pauseMs > 0;
  }

  isCut(from: string, to: string) {
    return this.#cuts.size > 0 && this.#cuts.has(`${from}>${to}`);
  }

  cut(from: string, to: string) {
    if (!this.isCut(from, to)) this.#cuts.set(`${from}>${to}`, []);
  }

  mend(from: string, to: string) {
    const waiting = this.#cuts.get(`${from}>${to}`) ?? [];
    this.#cuts.delete(`${from}>${to}`);
    for (const send of waiting) send();
  }
}
