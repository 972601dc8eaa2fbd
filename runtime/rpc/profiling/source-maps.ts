import { SourceMap, type SourceMapPayload } from 'node:module';
import type { Frame } from './spots.ts';
import type { InspectorLink } from './inspector-link.ts';

/** Returns a function that leads a place in compiled code back to its source, by the maps that the worker has. */
export async function fetchSourceMaps(
  link: InspectorLink,
  frames: readonly Frame[],
): Promise<<F extends Frame>(frame: F) => F> {
  const urls = [...new Set(frames.map(({ url }) => url))].filter((url) => /^(file:|\/)/.test(url));
  const payloads = await link.evaluate(
    (all: string[]) =>
      all.map((url) => process.getBuiltinModule('module').findSourceMap(url)?.payload ?? null),
    urls,
  );
  const maps = new Map(urls.map((url, at) => [url, toMap(payloads[at])]));
  return (frame) => {
    const entry = maps.get(frame.url)?.findEntry(frame.lineNumber, frame.columnNumber);
    if (!entry || !('originalSource' in entry)) return frame;
    return {
      ...frame,
      url: entry.originalSource,
      lineNumber: entry.originalLine,
      columnNumber: entry.originalColumn,
    };
  };
}

function toMap(payload: SourceMapPayload | null | undefined): SourceMap | undefined {
  return payload ? new SourceMap(payload) : undefined;
}
