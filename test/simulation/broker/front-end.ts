// Stands in for a member's IO threads: it hands clients' calls to the core, and the core's replies to the clients.
import {
  type Answer,
  type CallRequest,
  deliveredBytes,
  type Push,
  type Reply,
} from '../../../runtime/broker/model/messages.ts';
import { Broken } from '../broken.ts';
import type { Socket } from './network.ts';
import type { Process } from './process.ts';
import type { World } from './world.ts';

export type ToMember =
  | (Pick<CallRequest, 'type' | 'ticket' | 'user' | 'operation' | 'bytes'> & { readonly timeoutMs?: number })
  | { readonly type: 'cancel'; readonly ticket: number }
  /** The client stops reading, or reads again. A real front end learns that from its socket. */
  | { readonly type: 'stall' | 'resume' };

export type ToClient =
  | { readonly type: 'answer'; readonly ticket: number; readonly answer: Answer }
  | { readonly type: 'push'; readonly push: Push };

interface Connection {
  readonly number: number;
  readonly threadId: number;
  readonly socket: Socket<ToMember, ToClient>;
  /** For each open call, its type and when it came. */
  readonly open: Map<number, { readonly type: string; readonly sinceMs: number }>;
  unread: ToClient[] | undefined;
}

export class FrontEnd {
  readonly #world: World;
  readonly #process: Process;
  readonly #connections = new Map<number, Connection>();
  #lastNumber = 0;
  /** Thread 0 never retires. */
  #otherThreadId = 1;

  constructor(world: World, process: Process) {
    this.#world = world;
    this.#process = process;
  }

  get openCalls() {
    return this.#connections.values().flatMap(({ open }) => open.values());
  }

  accept(socket: Socket<ToMember, ToClient>) {
    const threadId = this.#world.random.pick([0, this.#otherThreadId]);
    const connection = { number: ++this.#lastNumber, threadId, socket, open: new Map(), unread: undefined };
    this.#connections.set(connection.number, connection);
    socket.onPacket = (packet) => this.#read(connection, packet);
    socket.onClose = () => {
      this.#connections.delete(connection.number);
      const request = { type: 'closed', connection: connection.number, isByClient: true } as const;
      this.#process.member.receive(threadId, request);
    };
  }

  /** The thread ends with its connections, and tells the core nothing of each. */
  retireThread() {
    const threadId = this.#otherThreadId++;
    for (const connection of this.#connections.values()) {
      if (connection.threadId !== threadId) continue;
      connection.socket.close();
      this.#connections.delete(connection.number);
    }
    this.#process.member.threadGone(threadId);
  }

  receive(threadId: number, reply: Reply) {
    const connection = this.#connections.get(reply.connection);
    if (connection?.threadId !== threadId) return;
    if (reply.type === 'answer' && !connection.open.delete(reply.ticket))
      this.#world.timeline.fail(
        new Broken('not answered once', `${this.#process.host} answered a call twice`),
      );
    if (reply.type === 'answer' || reply.type === 'push') this.#write(connection, reply);
  }

  #read(connection: Connection, packet: ToMember) {
    const { member, clock } = this.#process;
    const { number, threadId } = connection;
    switch (packet.type) {
      case 'call': {
        const { type, ticket, user, operation, bytes, timeoutMs } = packet;
        const deadlineMs = timeoutMs && clock.monotonicMs() + timeoutMs;
        connection.open.set(ticket, { type: operation.type, sinceMs: this.#world.timeline.nowMs });
        return member.receive(threadId, {
          type,
          connection: number,
          ticket,
          user,
          operation,
          bytes,
          deadlineMs,
        });
      }
      case 'cancel':
        return member.receive(threadId, { type: 'cancel', connection: number, ticket: packet.ticket });
      case 'stall':
        return void (connection.unread ??= []);
      case 'resume': {
        const unread = connection.unread ?? [];
        connection.unread = undefined;
        for (const answer of unread) this.#write(connection, answer);
      }
    }
  }

  #write(connection: Connection, packet: ToClient) {
    if (connection.unread) return void connection.unread.push(packet);
    connection.socket.send(packet);
    const bytes = packet.type === 'answer' ? deliveredBytes(packet.answer) : 0;
    if (bytes === 0) return;
    this.#process.clock.soon(() => {
      if (connection.socket.isOpen)
        this.#process.member.receive(connection.threadId, {
          type: 'sent',
          connection: connection.number,
          bytes,
        });
    });
  }
}
