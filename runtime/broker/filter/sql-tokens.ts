import { Refusal } from '../model/failure.ts';
import { quote } from '../model/names.ts';

export interface Token {
  readonly kind: 'number' | 'text' | 'name' | 'symbol' | 'end';
  /** A keyword counts as a symbol, and its value is in capitals. */
  readonly value: string;
  readonly at: number;
}

const KEYWORDS = new Set('AND OR NOT BETWEEN IN IS NULL TRUE FALSE CONTAINS STARTSWITH ENDSWITH'.split(' '));
const TOKEN =
  /\s*(?:(?<number>-?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)l?|'(?<text>(?:[^']|'')*)'(?!')|(?<name>[a-z_$][\w$.]*)|(?<symbol><>|!=|<=|>=|[=<>(),])|(?<end>$))/iy;

export function badSql(what: string, at: number): Refusal {
  return new Refusal('BadFilter', `the SQL92 filter ${what}, at character ${at + 1}`);
}

export function tokenize(source: string): Token[] {
  const tokens: Token[] = [];
  for (let from = 0; tokens.at(-1)?.kind !== 'end'; from = TOKEN.lastIndex) {
    TOKEN.lastIndex = from;
    const at = source.length - source.slice(from).trimStart().length;
    const [kind, value] =
      Object.entries(TOKEN.exec(source)?.groups ?? {}).find(([, it]) => it !== undefined) ?? [];
    if (value === undefined)
      throw badSql(
        source[at] === "'" ? 'has a text that never ends' : `cannot have ${quote(source[at]!)}`,
        at,
      );
    if (kind === 'name' && KEYWORDS.has(value.toUpperCase()))
      tokens.push({ kind: 'symbol', value: value.toUpperCase(), at });
    else
      tokens.push({
        kind: kind as Token['kind'],
        value: kind === 'text' ? value.replaceAll("''", "'") : value,
        at,
      });
  }
  return tokens;
}
