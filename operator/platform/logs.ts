/** A longer line is cut. This leaves room for an error with its causes, as a worker logs it. */
export const MAX_LINE_LENGTH = 65_536;
const MAX_BUFFERED = { lines: 100_000, characters: 16 * 1024 * 1024 };

/** This is a line that a member has printed. */
export interface LogLine {
  readonly member: string;
  /** The platform read the line at this time. */
  readonly timeMs: number;
  readonly text: string;
}

/** A reader may use these to fetch less. The caller still filters what it gets. */
export interface LogRequest {
  readonly members?: readonly string[];
  readonly sinceMs?: number;
  /** Only this many of each member's last lines are needed. */
  readonly tailLines?: number;
  readonly signal: AbortSignal;
  /** Tells the user of members that come and go, and of lines that cannot be read. */
  readonly notify: (message: string) => void;
}

/** Reads the output of one cluster's members, on either platform. */
export interface LogReader {
  readonly members: readonly string[];
  /** Yields the lines that the platform still has, oldest first. */
  earlier(): AsyncIterable<LogLine>;
  /** Goes on from where `earlier` ended, until the signal aborts. A member's next line waits for `print`. */
  follow(print: (line: LogLine) => Promise<void>): Promise<void>;
}

/** Splits text into lines, and never holds more than `maxLength` characters of one. */
export async function* splitLines(
  chunks: AsyncIterable<string>,
  maxLength: number = MAX_LINE_LENGTH,
): AsyncGenerator<string> {
  let line = '';
  let leftOut = 0;
  const finish = (): string => {
    const whole = leftOut > 0 ? `${line} [${leftOut} characters left out]` : line.replace(/\r$/, '');
    [line, leftOut] = ['', 0];
    return whole;
  };
  for await (const chunk of chunks) {
    for (const [at, piece] of chunk.split('\n').entries()) {
      if (at > 0) yield finish();
      const kept = piece.slice(0, maxLength - line.length);
      line += kept;
      leftOut += piece.length - kept.length;
    }
  }
  if (line) yield finish();
}

/** Holds the latest lines, within a count and a size. Lines are numbered from 0 as they are added. */
export class LineBuffer {
  /** This is the number of the oldest line that is held. */
  start = 0;
  /** The next line gets this number. */
  end = 0;

  readonly #lines = new Map<number, LogLine>();
  readonly #maxLines: number;
  #characters = 0;

  constructor(maxLines: number = MAX_BUFFERED.lines) {
    this.#maxLines = Math.min(maxLines, MAX_BUFFERED.lines);
  }

  add(line: LogLine): void {
    this.#lines.set(this.end++, line);
    this.#characters += line.text.length;
    while (this.#lines.size > this.#maxLines || this.#characters > MAX_BUFFERED.characters) {
      this.#characters -= this.#lines.get(this.start)!.text.length;
      this.#lines.delete(this.start++);
    }
  }

  at(number: number): LogLine | undefined {
    return this.#lines.get(number);
  }

  values(): Iterable<LogLine> {
    return this.#lines.values();
  }
}
