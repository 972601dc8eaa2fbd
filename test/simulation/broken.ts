/** The broker's promises, by the names under which a run reports them. */
export type Invariant =
  | 'lost'
  | 'never consumed'
  | 'unacknowledged delivery'
  | 'uncommitted delivery'
  | 'early timer'
  | 'offset went back'
  | 'two lock holders'
  | 'delivery after ack'
  | 'two lease holders'
  | 'attempt repeated'
  | 'try spent unseen'
  | 'bystander dead-lettered'
  | 'out of order'
  | 'late copy'
  | 'deleted topic touched its successor'
  | 'starved by another user'
  | 'writable shard refuses writes'
  | 'not answered once'
  | 'closed connection left something'
  | 'uncounted loss'
  | 'not mended'
  | 'wrong read'
  | 'wrong count'
  | 'false repair'
  | 'leaked file'
  | 'space not freed'
  | 'internal error'
  | 'no service';

export class Broken extends Error {
  readonly invariant: Invariant;

  constructor(invariant: Invariant, detail: string) {
    super(`${invariant}: ${detail}`);
    this.invariant = invariant;
  }
}

/** A read of a live message must not fail. */
export function toLoss(error: unknown): never {
  throw error instanceof Broken ? error : new Broken('lost', (error as Error).stack!);
}
