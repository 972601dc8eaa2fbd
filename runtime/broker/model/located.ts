/** These say where in one file some records begin, and how large they are. */
export interface Places {
  readonly positions: readonly number[];
  readonly sizes: readonly number[];
}

/** This has all that another thread needs to read some records of a file of the log. */
export interface LocatedInFile extends Places {
  /** A path may name other bytes after a cut of the log. This number never does. */
  readonly id: number;
  readonly path: string;
  readonly start: number;
  readonly end: number;
  readonly idBytes: number;
  readonly stableBytes: number;
  /** If the file can still be cut, the records have this epoch. Any that took their places would have another. */
  readonly epoch: number | undefined;
}

/** The core has chosen these messages of a queue from the index, and leaves it to a front end to read them. */
export interface Located {
  readonly topicId: number;
  readonly queueId: number;
  readonly bytes: number;
  readonly files: readonly LocatedInFile[];
  /** The index knows only a hash of each tag, so the reader must make sure that each message has one of these. */
  readonly tags: readonly string[] | undefined;
}

/** A front end offers to read either every message that is in a file, or only those that the core no longer has in memory. */
export type ReadOffer = 'Written' | 'BeforeTail';

export function countLocated({ files }: Located): number {
  return files.reduce((count, { sizes }) => count + sizes.length, 0);
}
