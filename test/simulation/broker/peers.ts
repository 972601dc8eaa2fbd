// Questions between members, over the simulated network.
import {
  type AnswerTo,
  PeerError,
  type Peers,
  type Question,
  type QuestionType,
} from '../../../runtime/broker/model/peers.ts';
import type { Address } from '../../../runtime/control/settings.ts';
import type { Process } from './process.ts';

export class SimulatedPeers implements Peers {
  readonly #process: Process;
  readonly #open = new Set<() => void>();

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
        this.#open.delete(socket.onClose);
        socket.close();
        if (outcome instanceof PeerError) reject(outcome);
        else resolve(outcome as AnswerTo<Type>);
      };
      const timeout = this.#process.clock.after(timeoutMs, () => end(new PeerError('TimedOut', 'no answer')));
      socket.onPacket = end;
      socket.onClose = () => end(new PeerError('Unreachable', 'it hung up'));
      this.#open.add(socket.onClose);
      socket.send(question as Question);
    });
  }

  hangUp() {
    for (const fail of this.#open) fail();
  }
}
