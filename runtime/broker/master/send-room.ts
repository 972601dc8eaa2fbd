import type { BrokerSettings } from '../../control/settings.ts';
import { FillLimit, fits, measureSpace } from '../features/space.ts';
import type { VolumeUse } from '../features/space.ts';
import type { Clock } from '../model/clock.ts';
import type { LogJournal } from './log-journal.ts';

/** With less room than this, hardly any send is taken. */
const SMALL_SEND_BYTES = 4096;
/** The largest body, with its properties. */
const LARGE_SEND_BYTES = 4 * 1024 * 1024 + 32 * 1024;
const REFUSAL_MEMORY_MS = 60_000;

interface Dependencies {
  readonly journal: LogJournal;
  readonly store: VolumeUse;
  readonly clock: Clock;
  readonly settings: () => BrokerSettings;
}

/** Tells whether the log has room for sends. A small send that still fits does not make a full log healthy. */
export class SendRoom {
  readonly #parts: Dependencies;
  #refused = { bytes: 0, untilMs: 0 };

  constructor(parts: Dependencies) {
    this.#parts = parts;
  }

  /** Says why a send of this size is refused, if it is. */
  check(bytes: number): string | undefined {
    const { journal, store, settings } = this.#parts;
    const cause = journal.findNoRoom('send', bytes);
    if (!cause) return undefined;
    // A send that would not fit in an empty log says nothing of how full this one is.
    if (fits({ ...measureSpace(store, settings().storage), usedBytes: 0 }, FillLimit.send, bytes))
      this.#refused = {
        bytes: Math.max(bytes, this.#refusedBytes()),
        untilMs: this.#parts.clock.monotonicMs() + REFUSAL_MEMORY_MS,
      };
    return cause;
  }

  /** A small volume cannot keep room for the largest send, so it is judged by a segment, or by what it has refused. */
  describeShortage(): string | undefined {
    const { journal } = this.#parts;
    const largeBytes = Math.max(Math.min(LARGE_SEND_BYTES, journal.segmentBytes), this.#refusedBytes());
    const cause = journal.findNoRoom('send', largeBytes);
    if (!cause) return undefined;
    return `${journal.findNoRoom('send', SMALL_SEND_BYTES) ? 'sends' : 'large sends'} are refused: ${cause}`;
  }

  #refusedBytes(): number {
    return this.#parts.clock.monotonicMs() < this.#refused.untilMs ? this.#refused.bytes : 0;
  }
}
