import type { Classifier } from '../filter/selectors.ts';
import type { Pull } from '../model/client-calls.ts';
import { joinRecords } from '../model/delivery.ts';
import type { Records } from '../model/delivery.ts';
import type { Chosen, Entries } from '../model/entries.ts';
import { messagePropertiesAt, messageQueueOffset } from '../model/message-record.ts';
import { recordSize } from '../model/record.ts';

/** One pull reads at most this many messages and bytes. */
const MAX_COUNT = 1024;
const MAX_BYTES = 1024 * 1024;
/** It looks the index up this many times at most, each time in one file. */
const MAX_LOOKUPS = 16;
/** A filter by tags looks up this many messages at a time. */
const TAGGED_LOOKUP = 512;
/** Any other filter reads in steps, so that one which passes many messages does not pay for one which passes few. */
const MIN_FILTER_STEP = 64;

/** Tells whether the index alone shows that a message is not wanted. It does not know the tag of a lost message. */
export function maySkip(classifier: Classifier | undefined, entries: Entries, at: number): boolean {
  return classifier?.shortTags?.has(entries.tag(at)) === false && entries.size(at) > 0;
}

/** A front end can check a message's tag, but knows nothing of other filters or of the group's other members. */
export function mayLeaveToFrontEnd(
  { offer }: Pull,
  classifier: Classifier | undefined,
  isInTail: boolean,
): boolean {
  return (offer === 'Written' || (offer === 'BeforeTail' && !isInTail)) && (!classifier || !!classifier.tags);
}

/**
 * Chooses one pull's messages, in rounds. In each it says what to look up and chooses from the index, until it has
 * enough to read. Then it takes what was read. Tags can have the same hash, so the messages have the last word.
 */
export class PullSelection {
  /** Every message before this offset is taken or passed over. */
  nextOffset: number;
  /** The next message is for a member of the group that has another filter. */
  isBlocked = false;
  /** This round is to read these. */
  chosen: Chosen[] = [];
  readonly #endOffset: number;
  readonly #maxCount: number;
  readonly #classifier: Classifier | undefined;
  readonly #taken: Records[] = [];
  #takenCount = 0;
  #readCount = 0;
  #roomBytes: number;
  #lookups = 0;
  /** This round has come to this offset, and may choose this many more. */
  #chosenEnd: number;
  #wanted: number;
  #isLastRound = false;

  constructor({ offset, maxCount, maxBytes }: Pull, endOffset: number, classifier: Classifier | undefined) {
    this.nextOffset = this.#chosenEnd = offset;
    this.#endOffset = endOffset;
    this.#maxCount = Math.min(maxCount, MAX_COUNT);
    this.#roomBytes = Math.min(maxBytes, MAX_BYTES);
    this.#classifier = classifier;
    this.#wanted = this.#roundCount();
  }

  get found(): Records {
    return joinRecords(this.#taken);
  }

  /** Returns nothing once the round has chosen all that it will. */
  nextLookup(): { from: number; maxCount: number } | undefined {
    if (this.#isLastRound || this.#wanted === 0) return undefined;
    const maxCount = Math.max(this.#wanted, this.#classifier?.shortTags ? TAGGED_LOOKUP : 0);
    return { from: this.#chosenEnd, maxCount };
  }

  /** `admit` is asked with each message's size, and the pull ends at the first that it refuses. */
  choose(entries: Entries, admit: (bytes: number) => boolean): void {
    const indexes: number[] = [];
    let at = 0;
    for (; at < entries.length && this.#wanted > 0 && !this.#isLastRound; at++) {
      if (maySkip(this.#classifier, entries, at)) continue;
      const size = entries.size(at);
      if ((size > this.#roomBytes && this.#readCount > 0) || !admit(size)) {
        this.#isLastRound = true;
        break;
      }
      indexes.push(at);
      this.#wanted--;
      this.#roomBytes -= size;
      this.#isLastRound = ++this.#readCount === MAX_COUNT || size === 0;
    }
    if (indexes.length > 0) this.chosen.push({ from: this.#chosenEnd, entries, indexes });
    this.#chosenEnd += at;
    this.#isLastRound ||= at === 0 || this.#chosenEnd >= this.#endOffset || ++this.#lookups === MAX_LOOKUPS;
  }

  /** Passes what this round has chosen without examining it, and returns how many messages that is. */
  passChosen(): number {
    this.nextOffset = this.#chosenEnd;
    return this.#readCount;
  }

  /** Passes only what comes before this round's messages, since the first of those cannot be read. */
  passSkipped(): void {
    this.nextOffset = this.#offsetOfChosen(0) ?? this.nextOffset;
  }

  /** Ends the round with what it has chosen, and makes it the last. */
  stop(): void {
    this.#isLastRound = true;
  }

  /** Takes the first of the chosen messages, or all of them, and tells whether there is another round. */
  take(read: Records): boolean {
    const unread = this.#offsetOfChosen(read.logOffsets.length);
    this.nextOffset = unread ?? this.#chosenEnd;
    const taken = this.#classifier ? this.#examine(read, this.#classifier) : read;
    if (taken.logOffsets.length > 0) this.#taken.push(taken);
    this.#takenCount += taken.logOffsets.length;
    this.chosen = [];
    this.#wanted = this.#roundCount();
    return !this.#isLastRound && !this.isBlocked && unread === undefined && this.#takenCount < this.#maxCount;
  }

  #roundCount(): number {
    const left = this.#maxCount - this.#takenCount;
    return this.#classifier && !this.#classifier.shortTags ? Math.max(left, MIN_FILTER_STEP) : left;
  }

  #offsetOfChosen(index: number): number | undefined {
    for (const { from, indexes } of this.chosen) {
      if (index < indexes.length) return from + indexes[index]!;
      index -= indexes.length;
    }
    return undefined;
  }

  /** Moves the records that are to be delivered together, over those that are not. */
  #examine({ records, logOffsets }: Records, classifier: Classifier): Records {
    const delivered: number[] = [];
    let [position, length] = [0, 0];
    for (const logOffset of logOffsets) {
      const end = position + recordSize(records, position);
      const isFull = this.#takenCount + delivered.length === this.#maxCount;
      const verdict =
        isFull || classifier(records.toString('utf8', messagePropertiesAt(records, position), end));
      this.isBlocked = verdict === 'ForOther';
      if (isFull || this.isBlocked) {
        this.nextOffset = messageQueueOffset(records, position);
        break;
      }
      if (verdict === 'Deliver') {
        if (length < position) records.copyWithin(length, position, end);
        length += end - position;
        delivered.push(logOffset);
      }
      position = end;
    }
    return { records: records.subarray(0, length), logOffsets: delivered };
  }
}
