// These are plain HTTP/1.1 clients on bare sockets, since they share the machine with the server.
import { connect, type Socket } from 'node:net';
import type { Send } from '../open-loop.ts';
import { repeatFor } from '../tally.ts';
import type { Load } from '../speed/compare.ts';

interface Answer {
  readonly status: number;
  readonly text: string;
}

/** Keeps connections alive, and opens another whenever all are busy. */
class Connections {
  readonly #port: number;
  readonly #all = new Map<Socket, (answer?: Answer) => void>();
  readonly #idle: Socket[] = [];

  constructor(port: number) {
    this.#port = port;
  }

  /** Returns the socket, whose closing is how a client gives up. There is no answer if it closes first. */
  get(path: string, answered: (answer?: Answer) => void): Socket {
    let socket = this.#idle.pop();
    while (socket?.destroyed) socket = this.#idle.pop();
    socket ??= this.#open();
    this.#all.set(socket, answered);
    socket.write(`GET ${path} HTTP/1.1\r\nhost: localhost\r\n\r\n`);
    return socket;
  }

  close() {
    for (const socket of this.#all.keys()) socket.destroy();
  }

  #open() {
    const socket = connect({ port: this.#port, host: '127.0.0.1', noDelay: true });
    let text = '';
    socket.on('data', (chunk: Buffer) => {
      // Every body is a JSON object, whole or in chunks.
      if (!/\}(\r\n0\r\n\r\n)?$/.test((text += chunk.toString('latin1')))) return;
      const [answer, answered] = [{ status: Number(text.slice(9, 12)), text }, this.#all.get(socket)!];
      this.#all.set(socket, () => undefined);
      if (/^connection: close/im.test(text)) socket.destroy();
      else this.#idle.push(socket);
      text = '';
      answered(answer);
    });
    socket.on('error', () => undefined);
    return socket.on('close', () => {
      this.#all.get(socket)!();
      this.#all.delete(socket);
    });
  }
}

/** Each client sends its next request when it has checked the last answer. */
export function inClosedLoop(port: number, clients: number): Load {
  const connections = new Connections(port);
  const step = async (client: number) => {
    const answer = await new Promise<Answer | undefined>((resolve) =>
      connections.get(`/users/${client}`, resolve),
    );
    if (answer?.status !== 200 || !answer.text.includes(`{"id":"${client}"}`))
      throw new Error(`a wrong answer: ${answer?.text}`);
    return 1;
  };
  return {
    run: (durationMs, tally) => repeatFor(durationMs, clients, tally, step),
    [Symbol.asyncDispose]: async () => connections.close(),
  };
}

/** A traffic's method is a path. The server is not told the deadline: at that time the client just disconnects. */
export function inOpenLoop(port: number) {
  const connections = new Connections(port);
  const send: Send = ({ method, deadlineMs }, succeeded) => {
    const socket = connections.get(method, (answer) => {
      clearTimeout(timer);
      if (answer?.status === 200) succeeded();
    });
    const timer = setTimeout(() => socket.destroy(), deadlineMs);
  };
  return { send, [Symbol.dispose]: () => connections.close() };
}
