// What clients were told while members failed, and the check of it against the log that is left.

export interface Place {
  readonly queueId: number;
  readonly queueOffset: number;
}

export interface History {
  /** Plain messages, by body. */
  readonly acknowledged: Map<string, Place>;
  readonly consumed: (Place & { body: string })[];
  /** Timers, and transactions whose commit was acknowledged. */
  readonly promised: Set<string>;
  readonly rolledBack: Set<string>;
  /** Answers to offset queries, each with the highest commit that was acknowledged before it was asked. */
  readonly offsets: { answer: number; atLeast: number }[];
  /** Deliveries to a group that pops, each with whether its ack had been answered before it was asked for. */
  readonly pops: (Place & { body: string; attempt: number; wasSettled: boolean })[];
}

export interface Stored {
  readonly body: string;
  readonly storedAtMs: number;
}

export function emptyHistory(): History {
  return {
    acknowledged: new Map(),
    consumed: [],
    promised: new Set(),
    rolledBack: new Set(),
    offsets: [],
    pops: [],
  };
}

/** A timer's body ends in `@` and the time that it was due. */
export function findViolations(history: History, queues: readonly (readonly Stored[])[]): string[] {
  const all = queues.flat();
  const bodies = new Set(all.map(({ body }) => body));
  const isAt = (body: string, { queueId, queueOffset }: Place) =>
    queues[queueId]?.[queueOffset]?.body === body;
  return [
    ...[...history.acknowledged]
      .filter(([body, place]) => !isAt(body, place))
      .map(([body]) => `lost: ${body}`),
    ...[...history.consumed, ...history.pops]
      .filter((it) => !isAt(it.body, it))
      .map(({ body }) => `consumed and gone: ${body}`),
    ...[...history.promised.difference(bodies)].map((body) => `never delivered: ${body}`),
    ...[...history.rolledBack.intersection(bodies)].map((body) => `rolled back and delivered: ${body}`),
    ...all
      .filter(({ body, storedAtMs }) => storedAtMs < Number(body.split('@')[1] ?? 0))
      .map(({ body }) => `early: ${body}`),
    ...history.offsets
      .filter(({ answer, atLeast }) => answer < atLeast)
      .map((it) => `offset went back: ${JSON.stringify(it)}`),
    ...findPopViolations(history, queues),
  ];
}

export function nameOf({ queueId, queueOffset }: Place): string {
  return `${queueId}:${queueOffset}`;
}

/** By place, since a send that was open during a failover can be stored twice. */
function findPopViolations({ pops }: History, queues: readonly (readonly Stored[])[]): string[] {
  const stored = new Set(
    queues.flatMap((queue, queueId) => queue.map((_, queueOffset) => nameOf({ queueId, queueOffset }))),
  );
  const byReceipt = Map.groupBy(pops, (pop) => `${nameOf(pop)}, attempt ${pop.attempt}`);
  return [
    ...[...stored.difference(new Set(pops.map(nameOf)))].map((place) => `never popped: ${place}`),
    ...pops.filter(({ wasSettled }) => wasSettled).map((pop) => `popped after its ack: ${nameOf(pop)}`),
    ...[...byReceipt].filter(([, same]) => same.length > 1).map(([receipt]) => `popped twice: ${receipt}`),
  ];
}
