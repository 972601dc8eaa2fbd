import type { TLSSocket } from 'node:tls';
import type { Address } from '../../control/settings.ts';
import type { Answer, Operation, Request } from '../model/messages.ts';
import type {
  AnswerTo,
  Batch,
  Link,
  LinkListener,
  LinkReply,
  PeerHost,
  Peers,
  Question,
  QuestionType,
} from '../model/peers.ts';
import { REPLIES, REQUESTS } from './link-codec.ts';
import type { LinkCodec } from './link-codec.ts';
import { toOldDelivery } from './old-deliveries.ts';
import { linkToOldMember } from './old-member-link.ts';
import { answerOldMember } from './old-sends.ts';
import type { OldSend } from './old-sends.ts';
import type { PeerPort } from './peer-port.ts';
import { readValues, writeValue } from './peer-socket.ts';
import { Asker, QUESTIONS_PROTOCOL, answerQuestions } from './questions.ts';

const LINK_PROTOCOL = 'forwarding.v2.sluice.dev';
/** A link with more than this unwritten is backed up. It is over a socket's high-water mark, so `drain` will follow. */
const MAX_UNSENT_BYTES = 512 * 1024;

/** Carries questions and links between members, over mutual TLS. */
export class PeerCalls implements Peers {
  readonly #port: PeerPort;
  readonly #noteBytes: (bytes: number) => void;
  readonly #askers = new Map<string, Asker>();

  /** `noteBytes` is told how many bytes have passed through buffers that will soon be garbage. */
  constructor(port: PeerPort, host: PeerHost, noteBytes: (bytes: number) => void) {
    this.#port = port;
    this.#noteBytes = noteBytes;
    port.serve(QUESTIONS_PROTOCOL, (socket) => answerQuestions(socket, (question) => answer(host, question)));
    port.serve(LINK_PROTOCOL, (socket) => {
      const listener = host.acceptLink(linkOver(socket, (batch) => this.#write(socket, REPLIES, batch)));
      watch(socket, listener);
      this.#read(socket, REQUESTS, listener);
    });
  }

  /** After a failure, later questions take a new socket, since the address may lead to a better member. */
  async ask<Type extends QuestionType>(
    address: Address,
    question: Question<Type>,
    timeoutMs: number,
  ): Promise<AnswerTo<Type>> {
    const asker = this.#askerFor(address);
    try {
      return (await asker.ask(question as Question, timeoutMs)) as AnswerTo<Type>;
    } catch (error) {
      asker.retire();
      throw error;
    }
  }

  link(address: Address, listener: LinkListener<LinkReply>): Link<Request> {
    const socket = this.#port.dial(address, [LINK_PROTOCOL, QUESTIONS_PROTOCOL]);
    // Only heartbeats are sent before the peer has spoken, and those need not arrive.
    let send: ((batch: Batch<Request>) => void) | undefined;
    watch(socket, listener);
    socket.once('secureConnect', () => {
      if (socket.alpnProtocol !== LINK_PROTOCOL) return void (send = linkToOldMember(socket, listener));
      this.#read(socket, REPLIES, listener);
      send = (batch) => this.#write(socket, REQUESTS, batch);
    });
    return linkOver(socket, (batch) => send?.(batch));
  }

  #askerFor(address: Address): Asker {
    const name = `${address.host} ${address.port}`;
    const known = this.#askers.get(name);
    if (known?.isUsable) return known;
    const socket = this.#port.dial(address, QUESTIONS_PROTOCOL);
    const asker = new Asker(socket);
    this.#askers.set(name, asker);
    socket.on('close', () => this.#askers.get(name) === asker && this.#askers.delete(name));
    return asker;
  }

  #read<In>(socket: TLSSocket, codec: LinkCodec<In>, listener: LinkListener<In>): void {
    readValues(socket, (value, bytes) => {
      const batch = value as Batch<unknown>;
      listener.receive({ ...batch, messages: batch.messages.map(codec.unpack) });
      this.#noteBytes(bytes);
    });
  }

  #write<Out>(socket: TLSSocket, codec: LinkCodec<Out>, batch: Batch<Out>): void {
    this.#noteBytes(writeValue(socket, { ...batch, messages: batch.messages.map(codec.pack) }));
  }
}

/** Only a member of release 0.1 sends or fetches messages by a question, so those have that release's form. */
function answer(host: PeerHost, question: Question): Promise<AnswerTo> {
  if (question.type !== 'call') return host.answerPeer(question);
  const call = (operation: Operation): Promise<Answer> =>
    host.answerPeer({ ...question, operation }) as Promise<Answer>;
  return question.operation.type === 'send'
    ? answerOldMember(question.operation as unknown as OldSend, call)
    : call(question.operation).then(toOldDelivery);
}

function linkOver<Out>(socket: TLSSocket, send: (batch: Batch<Out>) => void): Link<Out> {
  return {
    send,
    close: () => void socket.destroy(),
    get isBackedUp() {
      return socket.writableLength > MAX_UNSENT_BYTES;
    },
  };
}

function watch(socket: TLSSocket, listener: LinkListener<never>): void {
  socket.on('error', () => undefined);
  socket.on('drain', () => listener.drained()).on('close', () => listener.closed());
}
