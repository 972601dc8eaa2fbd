import type { Declared, TopicRoom } from '../../control/report.ts';
import type { BrokerSettings } from '../../control/settings.ts';
import { Declarations } from '../features/declarations.ts';
import { recordDeletion } from '../features/deletions.ts';
import type { Journal } from '../features/journal.ts';
import type { Memberships } from '../features/memberships.ts';
import { findDeleted } from '../features/rejoin.ts';
import type { Clock } from '../model/clock.ts';
import type { AcknowledgedState } from '../model/shard-state.ts';

/** A declaration that was refused, as for want of room, is tried again this often. */
const RETRY_TICKS = 20;

interface Dependencies {
  readonly journal: Journal;
  readonly store: { readonly state: AcknowledgedState };
  readonly clock: Clock;
  readonly memberships: Memberships;
  readonly settings: () => BrokerSettings;
}

/** Keeps the log up with the settings that the operator sends: its resources, and what a returning shard has missed. */
export class Reconciler {
  readonly #parts: Dependencies;
  readonly #declarations: Declarations;
  /** Where the log ended once a returning shard had deleted what the cluster deleted while it was away. */
  #rejoinedAt: number | undefined;
  #ticks = 0;

  constructor(parts: Dependencies) {
    this.#parts = parts;
    this.#declarations = new Declarations(parts.journal, parts.memberships);
    this.#rejoin();
    this.apply();
  }

  get hasRejoined(): boolean {
    return this.#parts.store.state.appliedOffset >= (this.#rejoinedAt ?? Infinity);
  }

  apply(): void {
    this.#declarations.apply(this.#parts.settings(), this.#parts.clock.monotonicMs());
  }

  describe(roomOf: (topic: string) => TopicRoom): Declared {
    return this.#declarations.describe(this.#parts.store.state, this.#parts.settings(), roomOf);
  }

  tick(): void {
    if (this.#rejoin() || (this.#declarations.hasRefused && ++this.#ticks % RETRY_TICKS === 0)) this.apply();
  }

  /** Tells whether it deleted anything. The next master may do it again, since what is made afterwards is left alone. */
  #rejoin(): boolean {
    const { journal, settings, memberships, clock } = this.#parts;
    const { rejoin } = settings();
    if (!rejoin) this.#rejoinedAt = undefined;
    if (!rejoin || this.#rejoinedAt !== undefined || journal.findNoRoom('bookkeeping')) return false;
    const deleted = findDeleted(journal.state, rejoin);
    for (const deletion of deleted) recordDeletion(journal, memberships, deletion, clock.monotonicMs());
    this.#rejoinedAt = journal.state.appliedOffset;
    return deleted.length > 0;
  }
}
