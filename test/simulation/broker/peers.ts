// Questions and forwarded calls between members, over the simulated network.
import type { Request } from '../../../runtime/broker/model/messages.ts';
import {
  type AnswerTo,
  type Batch,
  type Link,
  type LinkListener,
  type LinkReply,
  PeerError,
  type Peers,
  type Question,
  type QuestionType,
} from '../../../runtime/broker/model/peers.ts';
import type { Address } from '../../../runtime/control/settings.ts';
import type { Socket } from './network.ts';
import type { Process } from './process.ts';

export class SimulatedPeers implements Peers {
  readonly #process: Process;

  constructor(process: Process) {
    this.#process = process;
  }

  ask<Type extends QuestionType>({ host }: Address, question: Question<Type>, timeoutMs: number) {
    const socket = this.#process.dial<unknown, Question>(host, ({ member }, far) => {
      far.onPacket = (asked) =>
        void member.answerPeer(asked).then(
          (answer) => far.send(answer),
          (error: Error) => far.send(new PeerError('Declined', error.message)),
        );
    });
    return new Promise<AnswerTo<Type>>((resolve, reject) => {
      const end = (outcome: unknown) => {
        timeout.cancel();
        socket.close();
        if (outcome instanceof PeerError) reject(outcome);
        else resolve(outcome as AnswerTo<Type>);
      };
      const timeout = this.#process.clock.after(timeoutMs, () => end(new PeerError('TimedOut', 'no answer')));
      socket.onPacket = end;
      socket.onClose = () => end(new PeerError('Unreachable', 'it hung up'));
      socket.send(question as Question);
    });
  }

  link({ host }: Address, listener: LinkListener<LinkReply>) {
    const socket = this.#process.dial<Batch<LinkReply>, Batch<Request>>(host, ({ member }, far) => {
      // The other member learns of the link only when its first batch arrives.
      far.onPacket = (first) => {
        const accepted = member.acceptLink(toLink(far));
        listen(far, accepted);
        accepted.receive(first);
      };
    });
    listen(socket, listener);
    return toLink(socket);
  }
}

function toLink<In, Out>(socket: Socket<In, Batch<Out>>): Link<Out> {
  return { isBackedUp: false, send: (batch) => void socket.send(batch), close: () => socket.close() };
}

function listen<In, Out>(socket: Socket<Batch<In>, Out>, listener: LinkListener<In>) {
  socket.onPacket = (batch) => listener.receive(batch);
  socket.onClose = () => listener.closed();
}
