import type { Profiler } from 'node:inspector';
import { fileURLToPath } from 'node:url';
import { type CodePlace, type CpuSummary, joinHotSpots, type Spot } from '../../control/profile.ts';

const RUNTIME = fileURLToPath(new URL('../../', import.meta.url));
const MAX_NAME_LENGTH = 200;

/** Lines and columns count from 0, as in Chrome's protocol. */
export interface Frame {
  readonly functionName: string;
  readonly url: string;
  readonly lineNumber: number;
  readonly columnNumber: number;
}

/** The innermost frame comes first. */
export function toSpot(stack: Iterable<Frame>): Spot | undefined {
  let innermost: CodePlace | undefined;
  for (const frame of stack) {
    const place = toPlace(frame);
    if (isModuleCode(frame) && !frame.url.includes('/node_modules/'))
      return innermost ? { ...innermost, calledFrom: place } : place;
    innermost ??= place;
  }
  return innermost;
}

function toPlace({ functionName, url, lineNumber }: Frame): CodePlace {
  const name = functionName.slice(0, MAX_NAME_LENGTH) || '(anonymous)';
  if (url === '') return { function: name };
  const file = url.startsWith('file:') ? fileURLToPath(url) : url.slice(0, MAX_NAME_LENGTH);
  return { function: name, file, line: lineNumber + 1 };
}

/** Tells whether a frame is in the module or in one of its packages. */
export function isModuleCode(frame: Frame): boolean {
  const { file = '' } = toPlace(frame);
  return file.startsWith('/') && !file.startsWith(RUNTIME);
}

export function summarize({
  nodes,
  samples = [],
  timeDeltas = [],
  startTime,
  endTime,
}: Profiler.Profile): CpuSummary {
  const parents = new Map(nodes.flatMap((node) => (node.children ?? []).map((id) => [id, node] as const)));
  const msById = new Map<number, number>();
  samples.forEach((id, at) =>
    msById.set(id, (msById.get(id) ?? 0) + Math.max(0, timeDeltas[at] ?? 0) / 1000),
  );
  const busy = nodes.filter(({ id, callFrame }) => msById.has(id) && callFrame.functionName !== '(idle)');
  const byFunction = Map.groupBy(
    busy,
    ({ callFrame: it }) => `${it.url} ${it.lineNumber} ${it.functionName}`,
  );
  const spots = [...byFunction.values()].flatMap((same) => {
    const lineNumber = findHottestLine(same);
    return same.map((node) => {
      const stack = function* (): Generator<Frame> {
        yield { ...node.callFrame, lineNumber };
        for (let at = parents.get(node.id); at; at = parents.get(at.id)) yield at.callFrame;
      };
      return { ...toSpot(stack())!, ms: msById.get(node.id)! };
    });
  });
  return {
    durationMs: (endTime - startTime) / 1000,
    busyMs: spots.reduce((sum, { ms }) => sum + ms, 0),
    hotSpots: joinHotSpots(spots),
  };
}

/** The nodes are those of one function. Their ticks count lines from 1. */
function findHottestLine(nodes: readonly Profiler.ProfileNode[]): number {
  const ticks = new Map<number, number>();
  for (const { line, ticks: count } of nodes.flatMap(({ positionTicks = [] }) => positionTicks))
    ticks.set(line - 1, (ticks.get(line - 1) ?? 0) + count);
  return [...ticks].sort((a, b) => b[1] - a[1])[0]?.[0] ?? nodes[0]!.callFrame.lineNumber;
}
