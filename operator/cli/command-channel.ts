import { once } from 'node:events';
import type { Duplex } from 'node:stream';
import type { WebSocket } from 'ws';
import type { Command, Directive } from '../../runtime/control/messages.ts';
import { dialControl, parseNotice } from '../control/dial.ts';
import type { OperatorIdentity } from '../control/identity.ts';
import { messageOf, UserError } from '../platform/errors.ts';

const HANDSHAKE_TIMEOUT_MS = 10_000;
const ANSWER_TIMEOUT_MS = 60_000;
/** Node fires a timer at once if its delay is longer than this. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** A member of release 0.1 hangs up on a command that it does not know. */
export class OldMemberError extends UserError {}

/** This is a control connection over which the CLI sends commands to one member. */
export class CommandChannel {
  readonly #member: string;
  readonly #socket: WebSocket;
  readonly #tunnel: Duplex | undefined;
  readonly #waiting = new Map<number, PromiseWithResolvers<unknown>>();
  #lastId = 0;
  #isOld = false;

  static async open(
    member: string,
    url: string,
    identity: OperatorIdentity,
    tunnel?: Duplex,
  ): Promise<CommandChannel> {
    const channel = new CommandChannel(
      member,
      dialControl(url, identity, HANDSHAKE_TIMEOUT_MS, tunnel),
      tunnel,
    );
    try {
      await once(channel.#socket, 'open');
      return channel;
    } catch (error) {
      channel[Symbol.dispose]();
      throw new UserError(`${member}: ${messageOf(error)}`);
    }
  }

  private constructor(member: string, socket: WebSocket, tunnel: Duplex | undefined) {
    this.#member = member;
    this.#socket = socket;
    this.#tunnel = tunnel;
    socket.on('error', () => undefined);
    socket.on('close', () => {
      const cause = `${member}: it closed the connection before it answered`;
      const error = this.#isOld
        ? new OldMemberError(`${cause}; it runs release 0.1, which may not have this command`)
        : new UserError(cause);
      for (const { reject } of this.#waiting.values()) reject(error);
    });
    socket.on('message', (data) => {
      const notice = parseNotice(data);
      if (notice?.type === 'hello') this.#isOld = !notice.takesClock;
      if (notice?.type !== 'answer') return;
      if (notice.failure === undefined) this.#waiting.get(notice.id)?.resolve(notice.result);
      else this.#fail(notice.id, notice.failure);
    });
  }

  async command(command: Command, timeoutMs = ANSWER_TIMEOUT_MS): Promise<unknown> {
    const id = ++this.#lastId;
    const answer = Promise.withResolvers<unknown>();
    const timer = setTimeout(
      () => this.#fail(id, 'it did not answer in time'),
      Math.min(timeoutMs + HANDSHAKE_TIMEOUT_MS, LONGEST_TIMER_MS),
    );
    this.#waiting.set(id, answer);
    this.#socket.send(JSON.stringify({ type: 'command', id, command } satisfies Directive), (error) => {
      if (error) this.#fail(id, 'it has closed the connection');
    });
    try {
      return await answer.promise;
    } finally {
      clearTimeout(timer);
      this.#waiting.delete(id);
    }
  }

  [Symbol.dispose](): void {
    this.#socket.terminate();
    this.#tunnel?.destroy();
  }

  #fail(id: number, cause: string): void {
    this.#waiting.get(id)?.reject(new UserError(`${this.#member}: ${cause}`));
  }
}
