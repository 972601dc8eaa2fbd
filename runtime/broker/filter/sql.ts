import { quote } from '../model/names.ts';
import { Property, findProperty } from '../model/properties.ts';
import { badSql, tokenize } from './sql-tokens.ts';
import type { Token } from './sql-tokens.ts';
import { compare, equal, not, toNumber, toTruth } from './sql-values.ts';
import type { Truth, Value } from './sql-values.ts';

const MAX_SQL_NESTING = 32;

export interface Tagged {
  /** If this is set, the condition is true only for a message that has one of these tags. */
  readonly tags?: readonly string[];
}

type Expression<Result> = ((properties: string) => Result) & Tagged;
/** An operand says which property or which text it is. */
type Operand = Expression<Value> & { readonly property?: string; readonly text?: string };

const ORDERS: Readonly<Record<string, (order: number) => boolean>> = {
  '<': (order) => order < 0,
  '<=': (order) => order <= 0,
  '>': (order) => order > 0,
  '>=': (order) => order >= 0,
};
const TEXT_TESTS = { CONTAINS: 'includes', STARTSWITH: 'startsWith', ENDSWITH: 'endsWith' } as const;
const CONSTANTS: Readonly<Record<string, Value>> = { TRUE: true, FALSE: false, NULL: undefined };

/**
 * Compiles RocketMQ's SQL dialect over a message's properties. A message matches only if the result is true, not
 * unknown.
 */
export function compileSql(source: string): Expression<boolean> {
  const condition = new Parser(tokenize(source)).whole();
  return Object.assign((properties: string) => condition(properties) === true, { tags: condition.tags });
}

class Parser {
  readonly #tokens: readonly Token[];
  #at = 0;
  #depth = 0;

  constructor(tokens: readonly Token[]) {
    this.#tokens = tokens;
  }

  whole(): Expression<Truth> {
    const condition = this.#or();
    if (this.#next.kind !== 'end') throw this.#expected('AND, OR or its end');
    return condition;
  }

  get #next(): Token {
    return this.#tokens[this.#at]!;
  }

  #or(): Expression<Truth> {
    return this.#chain('OR', true, () => this.#chain('AND', false, () => this.#term()));
  }

  /** Parses a chain into a list and not a tree, so that a long chain takes no stack. */
  #chain(word: string, decisive: boolean, parse: () => Expression<Truth>): Expression<Truth> {
    const parts = [parse()];
    while (this.#take(word)) parts.push(parse());
    return parts.length === 1 ? parts[0]! : join(parts, decisive);
  }

  #term(): Expression<Truth> {
    if (this.#take('NOT')) return negate(this.#nested(() => this.#term()));
    if (!this.#take('(')) return this.#predicate(this.#operand());
    const inner = this.#nested(() => this.#or());
    this.#need(')');
    return inner;
  }

  #nested(parse: () => Expression<Truth>): Expression<Truth> {
    if (++this.#depth > MAX_SQL_NESTING)
      throw badSql(`is nested over ${MAX_SQL_NESTING} deep`, this.#next.at);
    const inner = parse();
    this.#depth--;
    return inner;
  }

  #predicate(left: Expression<Value>): Expression<Truth> {
    if (this.#take('=')) return equals(left, this.#operand());
    if (this.#take('<>') || this.#take('!=')) return negate(equals(left, this.#operand()));
    const order = Object.keys(ORDERS).find((symbol) => this.#take(symbol));
    if (order) return ordered(left, order, this.#number());
    if (this.#take('IS')) {
      const isNegated = this.#take('NOT');
      this.#need('NULL');
      return (properties) => (left(properties) === undefined) !== isNegated;
    }
    if (!this.#take('NOT')) return this.#test(left) ?? ((properties) => toTruth(left(properties)));
    const test = this.#test(left);
    if (!test) throw this.#expected('BETWEEN, IN, CONTAINS, STARTSWITH or ENDSWITH');
    return negate(test);
  }

  /** Parses the tests that NOT may stand before. */
  #test(left: Expression<Value>): Expression<Truth> | undefined {
    if (this.#take('BETWEEN')) {
      const from = ordered(left, '>=', this.#number());
      this.#need('AND');
      return join([from, ordered(left, '<=', this.#number())], false);
    }
    if (this.#take('IN')) {
      this.#need('(');
      const choices = [equals(left, this.#operand())];
      while (this.#take(',')) choices.push(equals(left, this.#operand()));
      this.#need(')');
      return join(choices, true);
    }
    const [, method] = Object.entries(TEXT_TESTS).find(([word]) => this.#take(word)) ?? [];
    if (!method) return undefined;
    if (this.#next.kind !== 'text') throw this.#expected('a text in single quotes');
    const { value: part } = this.#tokens[this.#at++]!;
    return (properties) => left(properties)?.toString()[method](part);
  }

  #number(): Expression<Value> {
    if (this.#next.kind !== 'number' && this.#next.kind !== 'name')
      throw this.#expected('a number or a property');
    return this.#operand();
  }

  #operand(): Operand {
    const { kind, value } = this.#next;
    if (kind === 'end' || (kind === 'symbol' && !(value in CONSTANTS)))
      throw this.#expected('a property or a value');
    this.#at++;
    if (kind === 'name')
      return Object.assign((properties: string) => findProperty(properties, value), { property: value });
    const constant = kind === 'number' ? toNumber(value) : kind === 'text' ? value : CONSTANTS[value];
    return Object.assign(() => constant, { text: kind === 'text' ? value : undefined });
  }

  #take(symbol: string): boolean {
    const isThere = this.#next.kind === 'symbol' && this.#next.value === symbol;
    this.#at += Number(isThere);
    return isThere;
  }

  #need(symbol: string): void {
    if (!this.#take(symbol)) throw this.#expected(symbol);
  }

  #expected(what: string): Error {
    const { kind, value, at } = this.#next;
    return badSql(`needs ${what} where it ${kind === 'end' ? 'ends' : `has ${quote(value)}`}`, at);
  }
}

/** Joins the parts with OR if `decisive` is true, and with AND if it is false. */
function join(parts: readonly Expression<Truth>[], decisive: boolean): Expression<Truth> {
  const joined = (properties: string): Truth => {
    let result: Truth = !decisive;
    for (const part of parts) {
      const truth = part(properties);
      if (truth === decisive) return decisive;
      if (truth === undefined) result = undefined;
    }
    return result;
  };
  const tagged = parts.filter(({ tags }) => tags);
  const tags = decisive && tagged.length === parts.length ? parts.flatMap((part) => part.tags!) : undefined;
  return Object.assign(joined, { tags: decisive ? tags : tagged[0]?.tags });
}

function negate(inner: Expression<Truth>): Expression<Truth> {
  return (properties) => not(inner(properties));
}

function equals(left: Operand, right: Operand): Expression<Truth> {
  const tag = left.property === Property.tag ? right.text : undefined;
  const tags = tag === undefined ? undefined : [tag];
  return Object.assign((properties: string) => equal(left(properties), right(properties)), { tags });
}

function ordered(left: Expression<Value>, symbol: string, right: Expression<Value>): Expression<Truth> {
  const holds = ORDERS[symbol]!;
  return (properties) => {
    const order = compare(left(properties), right(properties));
    return order === undefined ? undefined : holds(order);
  };
}
