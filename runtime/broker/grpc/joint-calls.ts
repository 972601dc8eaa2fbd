import { Refusal } from '../model/failure.ts';
import type { Caller, ClientCall } from './client-call.ts';

const MAX_PARTS = 1024;
/** A part looks through the open batches for its own, so they must be few. */
const MAX_OPEN_BATCHES = 16;
/** A batch has the earliest of its calls' deadlines, which may cost the others this much of their time. */
const DEADLINE_SLACK_MS = 20;

/** A kind of call to the core that can do the work of many calls of clients. */
export interface Joinable<Terms, Item, Value> {
  /** Whether items with these terms can go in one call. */
  isAlike(one: Terms, other: Terms): boolean;
  /** The most bytes that one call may have. Left out, its items have none. */
  maxBytes?(terms: Terms): number;
  /** Whether the item may go again, behind those that came after it. */
  mayGoLater(item: Item): boolean;
  /** Resolves to each item's value or error. If it rejects, that is the error of all. */
  run(terms: Terms, items: readonly Item[], caller: Caller): Promise<readonly (Value | Error)[]>;
}

interface Part<Item, Value> {
  readonly item: Item;
  readonly call: ClientCall;
  readonly resolve: (outcome: Value | Error) => void;
}

interface Batch<Terms, Item, Value> {
  readonly terms: Terms;
  readonly parts: Part<Item, Value>[];
  bytes: number;
}

/**
 * SDKs make a call for each message that they send or acknowledge. This joins those that one connection has brought
 * together, so that they are scheduled, forwarded, logged and replicated as one.
 */
export class JointCalls<Terms, Item, Value> {
  readonly #kind: Joinable<Terms, Item, Value>;
  #open: Batch<Terms, Item, Value>[] = [];

  constructor(kind: Joinable<Terms, Item, Value>) {
    this.#kind = kind;
  }

  /** Resolves to the item's value or error. Items with like terms reach the core in the order that they were added. */
  add(terms: Terms, item: Item, call: ClientCall, bytes = 0): Promise<Value | Error> {
    let batch = this.#open.findLast(
      (it) => it.parts[0]!.call.core === call.core && this.#kind.isAlike(it.terms, terms),
    );
    if (!batch || !mayJoin(batch, call, (this.#kind.maxBytes?.(terms) ?? Infinity) - bytes)) {
      if (this.#open.length === MAX_OPEN_BATCHES) this.#flush();
      // Node runs its ticks after each frame that it reads, so only an immediate comes after all of a read's calls.
      if (this.#open.push((batch = { terms, parts: [], bytes: 0 })) === 1) setImmediate(this.#flush);
    }
    const { parts } = batch;
    batch.bytes += bytes;
    return new Promise((resolve) => parts.push({ item, call, resolve }));
  }

  readonly #flush = (): void => {
    const batches = this.#open;
    this.#open = [];
    for (const { terms, parts } of batches) {
      const wanted = parts.filter(({ call }) => !call.isGivenUp);
      if (wanted.length > 0) void this.#run(terms, wanted);
      // These are refused at once, just as any other call that was given up.
      if (wanted.length < parts.length)
        for (const part of parts) if (part.call.isGivenUp) void this.#run(terms, [part]);
    }
  };

  async #run(terms: Terms, parts: readonly Part<Item, Value>[]): Promise<void> {
    const { call: first } = parts[0]!;
    const isJoint = parts.some(({ call }) => call !== first);
    const caller = isJoint ? jointCaller(parts.map(({ call }) => call)) : first;
    const items = parts.map(({ item }) => item);
    const outcomes = await this.#kind
      .run(terms, items, caller)
      .catch((error: Error) => parts.map(() => error));
    const again: Part<Item, Value>[] = [];
    parts.forEach((part, at) => {
      const outcome = outcomes[at]!;
      // One call that is given up takes the whole batch back. The others then go alone, so that happens only once.
      const isTakenBack = isJoint && outcome instanceof Refusal && outcome.failure.isGivenUp;
      if (isTakenBack && this.#kind.mayGoLater(part.item)) again.push(part);
      else part.resolve(outcome);
    });
    if (again.length === 0) return;
    // One call may have a thousand items, which would fill the core's queue if each went by itself.
    for (const ofCall of Map.groupBy(again, ({ call }) => call).values()) void this.#run(terms, ofCall);
  }
}

function mayJoin(
  { parts, bytes }: Batch<unknown, unknown, never>,
  call: ClientCall,
  roomBytes: number,
): boolean {
  const [one = Infinity, other = Infinity] = [parts[0]!.call.deadlineMs, call.deadlineMs];
  const isDueTogether = one === other || Math.abs(one - other) <= DEADLINE_SLACK_MS / 2;
  return isDueTogether && parts.length < MAX_PARTS && bytes <= roomBytes;
}

function jointCaller(calls: readonly ClientCall[]): Caller {
  const earliestMs = calls.reduce(
    (least, { deadlineMs = Infinity }) => Math.min(least, deadlineMs),
    Infinity,
  );
  return {
    deadlineMs: earliestMs < Infinity ? earliestMs : undefined,
    askCore: (request) => calls[0]!.askCoreFor(calls, request),
  };
}
