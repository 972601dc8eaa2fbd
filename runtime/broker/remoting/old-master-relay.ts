import type { Socket } from 'node:net';
import type { Address } from '../../control/settings.ts';
import type { StageTimes } from '../../metrics/stages.ts';
import { RequestCode } from './codes.ts';
import { FrameSocket } from './frame-socket.ts';
import { Flag, decodeCommand, encodeCommand } from './frame.ts';
import type { Command } from './frame.ts';

/** A client pulls again at once, so it is told of a lost connection only after this pause. */
const LOSS_DELAY_MS = 100;

export interface RelayHost {
  readonly stages: StageTimes;
  dialMember(address: Address): Socket;
}

export interface RelayClient {
  readonly socket: FrameSocket;
  readonly isExternal: boolean;
  /** The request with this ticket needs no other answer. */
  done(ticket: number): void;
  flowed(bytes: number): void;
  lost(relay: OldMasterRelay): void;
}

/**
 * This is one client's own connection to a master of release 0.1, which knows a client only by a remoting connection.
 * It carries the client's heartbeats and pulls, and the master's requests, in the frames that they came in.
 */
export class OldMasterRelay {
  readonly master: FrameSocket;
  readonly #client: RelayClient;
  /** This has the ticket of each unanswered request, by request id. */
  readonly #tickets = new Map<number, number>();

  constructor(host: RelayHost, address: Address, client: RelayClient) {
    this.#client = client;
    this.master = new FrameSocket(
      host.dialMember(address),
      {
        decode: decodeCommand,
        take: ({ flag, opaque }: Command, frame) => {
          client.socket.write(frame);
          if (flag & Flag.response) this.#forget(opaque);
        },
        flowed: (bytes) => client.flowed(bytes),
        closed: () => setTimeout(() => client.lost(this), LOSS_DELAY_MS),
      },
      host.stages,
    );
    if (client.isExternal)
      this.master.write(encodeCommand(false, 0, Flag.oneway, { code: RequestCode.fromOutside }));
  }

  forward(ticket: number, { opaque, flag }: Command, frame: Buffer): void {
    this.master.write(frame);
    if (flag & Flag.oneway) return this.#client.done(ticket);
    // A client that reuses a request id cannot tell the answers apart either.
    this.#forget(opaque);
    this.#tickets.set(opaque, ticket);
  }

  /** Returns the tickets of the unanswered requests. */
  close(): number[] {
    this.master.socket.destroy();
    return [...this.#tickets.values()];
  }

  #forget(opaque: number): void {
    const ticket = this.#tickets.get(opaque);
    this.#tickets.delete(opaque);
    if (ticket !== undefined) this.#client.done(ticket);
  }
}
