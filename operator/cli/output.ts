import { stringify } from 'yaml';

const PROGRESS_INTERVAL_MS = 5000;

export interface OutputOptions {
  readonly output: 'text' | 'json' | 'yaml';
}

export type Cell = string | number | undefined;

/**
 * Escapes control characters, because text from manifests and members must not move the cursor or retitle the terminal.
 */
export function printable(text: string): string {
  return text.replace(/(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu, (character) => {
    return `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  });
}

export function say(text: string): void {
  process.stdout.write(`${printable(text)}\n`);
}

/** Prints, and waits for a slow reader. It resolves to false if the reader has gone. */
export function sayInTurn(text: string): Promise<boolean> {
  return new Promise((resolve) => process.stdout.write(`${printable(text)}\n`, (error) => resolve(!error)));
}

export function warn(text: string): void {
  process.stderr.write(`${printable(text)}\n`);
}

export function show<T>({ output }: OutputOptions, value: T, toText: (value: T) => string): void {
  if (output === 'text') say(toText(value));
  else say(output === 'json' ? JSON.stringify(value, undefined, 2) : toYaml(value));
}

/** Encodes one item of a stream, as a line of JSON or as a YAML document. */
export function encodeItem({ output }: OutputOptions, value: object): string {
  return output === 'json' ? JSON.stringify(value) : `---\n${toYaml(value)}`;
}

function toYaml(value: unknown): string {
  return stringify(value, { version: '1.1', aliasDuplicateObjects: false }).trimEnd();
}

/** Prints a progress line on standard error at intervals, until the result is disposed. */
export function reportProgress(what: string): Disposable {
  const startMs = performance.now();
  const report = (): void => warn(`${what} (${Math.round((performance.now() - startMs) / 1000)} s)`);
  return setInterval(report, PROGRESS_INTERVAL_MS);
}

export function table(rows: readonly (readonly Cell[])[], indent = ''): string {
  const texts = rows.map((row) => row.map((cell) => String(cell ?? '-')));
  const widthOf = (column: number): number => Math.max(...texts.map((row) => row[column]?.length ?? 0));
  const widths = texts[0]?.map((_, column) => widthOf(column)) ?? [];
  return texts
    .map((row) => indent + row.map((text, column) => text.padEnd(widths[column] ?? 0)).join('  '))
    .map((line) => line.trimEnd())
    .join('\n');
}

export function titleOf({ kind, metadata }: { kind: string; metadata: { name: string } }): string {
  return `${kind}/${metadata.name}`;
}
