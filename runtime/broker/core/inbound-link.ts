import type { Clock } from '../model/clock.ts';
import { deliveredBytes } from '../model/messages.ts';
import type { Request } from '../model/messages.ts';
import type { Link, LinkReply } from '../model/peers.ts';
import { LinkEnd } from './link-end.ts';

interface Dependencies {
  readonly clock: Clock;
  readonly receive: (request: Request) => void;
  readonly replaced: (endIds: readonly number[]) => void;
  readonly closed: () => void;
}

/** The link on which another member forwards its clients. It brings in calls just as an IO thread does. */
export class InboundLink {
  readonly end: LinkEnd<LinkReply, Request>;
  /** Answers with messages wait here while the link is backed up. Their connections' credit bounds them. */
  readonly #deliveries = new Map<LinkReply, number>();

  constructor(link: Link<LinkReply>, { clock, ...handler }: Dependencies) {
    this.end = new LinkEnd(clock, () => link, { ...handler, drained: () => this.#sendDeliveries() });
  }

  /** Small replies go ahead of deliveries, so that no send waits behind a consumer's backlog for its answer. */
  reply(reply: LinkReply): void {
    const bytes = reply.type === 'answer' ? deliveredBytes(reply.answer) : 0;
    if (bytes === 0) return this.end.send(reply);
    this.#deliveries.set(reply, bytes);
    this.#sendDeliveries();
  }

  #sendDeliveries(): void {
    for (const [reply, bytes] of this.#deliveries) {
      if (this.end.isBackedUp) return;
      this.#deliveries.delete(reply);
      this.end.send(reply, bytes);
    }
  }
}
