import { readdir, readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import {
  type Document,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  parseAllDocuments,
  type ScalarTag,
  type Tags,
} from 'yaml';
import { codeOf, messageOf, UserError } from '../platform/errors.ts';

const STDIN = '-';
/** Anchors that refer to each other multiply, so this bounds what a document expands to. */
const MAX_ALIASES = 10_000;
const MANIFEST_NAME = /\.(ya?ml|json)$/i;

/** This is one Kubernetes object, with the file that it came from. */
export interface SourceObject {
  readonly file: string;
  readonly value: unknown;
  /** Returns `FILE:LINE` of a field or, if the field is absent, of its nearest parent. */
  readonly locate: (path: readonly PropertyKey[]) => string;
}

/** Reads what `kubectl apply -f` does: files, the manifests in a folder, and `-` for standard input. */
export async function readObjects(paths: readonly string[]): Promise<SourceObject[]> {
  const objects: SourceObject[] = [];
  for (const path of paths) {
    for (const file of await filesAt(path).catch(failToRead(path))) {
      objects.push(...parseObjects(file, await readText(file).catch(failToRead(file))));
    }
  }
  return objects;
}

export function parseObjects(file: string, text: string): SourceObject[] {
  const lineCounter = new LineCounter();
  const place = (offset: number): string => `${file}:${lineCounter.linePos(offset).line}`;
  // Kubernetes reads YAML 1.1, in which `yes` is a boolean.
  // The library does not take a lone CR for the end of a line.
  const documents = parseAllDocuments(text.replaceAll(/\r\n?/g, '\n'), {
    version: '1.1',
    customTags: asKubernetesReads,
    lineCounter,
    prettyErrors: false,
  });
  return documents.flatMap((document) => {
    const [error] = document.errors;
    if (error) throw new UserError(`${place(error.pos[0])}: not valid YAML: ${error.message}`);
    const locate = (path: readonly PropertyKey[]): string => place(offsetOf(document, path));
    const value = toValue(document, locate([]));
    return value === undefined ? [] : unwrapLists({ file, value, locate });
  });
}

/** Dates, times such as `12:30`, and "numbers" with no digit before the exponent such as `e1` stay text. */
function asKubernetesReads(tags: Tags): Tags {
  return (tags as ScalarTag[])
    .filter(({ tag, format }) => !tag.endsWith('timestamp') && format !== 'TIME')
    .map((tag) =>
      tag.tag.endsWith('float')
        ? { ...tag, test: new RegExp(`(?=[-+]?\\.?[\\diInN])${tag.test!.source}`) }
        : tag,
    );
}

async function filesAt(path: string): Promise<string[]> {
  if (path === STDIN || !(await stat(path)).isDirectory()) return [path];
  const names = (await readdir(path)).filter((name) => MANIFEST_NAME.test(name));
  return names.toSorted().map((name) => join(path, name));
}

async function readText(file: string): Promise<string> {
  const bytes = file === STDIN ? await buffer(process.stdin) : await readFile(file);
  return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
}

function failToRead(path: string): (error: unknown) => never {
  const causes: Record<string, string> = {
    ENOENT: 'there is no such file',
    ERR_ENCODING_INVALID_ENCODED_DATA: 'it is not UTF-8 text; save it as UTF-8',
  };
  return (error) => {
    throw new UserError(`${path}: ${causes[codeOf(error) ?? ''] ?? messageOf(error)}`);
  };
}

/** A field with no value counts as left out, as it does to the API server. */
function toValue(document: Document, place: string): unknown {
  try {
    return document.toJS({ maxAliasCount: MAX_ALIASES, reviver: (_, value) => value ?? undefined });
  } catch (error) {
    throw new UserError(`${place}: not valid YAML: ${messageOf(error)}`);
  }
}

function unwrapLists(object: SourceObject): SourceObject[] {
  const { kind, items } = object.value as { kind?: unknown; items?: unknown };
  if (typeof kind !== 'string' || !kind.endsWith('List') || !Array.isArray(items)) return [object];
  return items.flatMap((value: unknown, index) =>
    unwrapLists({ ...object, value, locate: (path) => object.locate(['items', index, ...path]) }),
  );
}

function offsetOf(document: Document, path: readonly PropertyKey[]): number {
  let node: unknown = document.contents;
  let offset = document.contents?.range?.[0] ?? 0;
  for (const step of path) {
    const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && key.value === step) : undefined;
    node = isSeq(node) ? node.items[Number(step)] : pair?.value;
    const start = pair?.key ?? node;
    if (!isNode(start)) break;
    offset = start.range?.[0] ?? offset;
  }
  return offset;
}
