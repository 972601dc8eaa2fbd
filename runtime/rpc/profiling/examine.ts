import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import type { Debugger, Profiler } from 'node:inspector';
import { setTimeout } from 'node:timers/promises';
import type { Examination, Findings } from '../model/examination.ts';
import type { InspectorLink } from './inspector-link.ts';
import { fetchSourceMaps } from './source-maps.ts';
import { isModuleCode, summarize, toSpot } from './spots.ts';

const MAX_FRAMES = 64;
/** A tick has no column, so it is mapped as the end of its line. */
const LINE_END = 1e9;

export async function examine(
  link: InspectorLink,
  examination: Examination,
  finish: AbortSignal,
): Promise<Findings> {
  if (examination.kind === 'stack') return findSpot(link);
  if (examination.kind === 'cpu') return recordCpu(link, examination, finish);
  await link.evaluate((path) => process.getBuiltinModule('v8').writeHeapSnapshot(path), examination.path);
  return {};
}

/** A CPU profile would not do, since it gives the time of a loop that began before it to the loop's caller. */
async function findSpot(link: InspectorLink): Promise<Findings> {
  const urls = new Map<string, string>();
  link.on('Debugger.scriptParsed', ({ scriptId, url }: Debugger.ScriptParsedEventDataType) =>
    urls.set(scriptId, url),
  );
  const paused = once(link, 'Debugger.paused') as Promise<[Debugger.PausedEventDataType]>;
  await link.call('Debugger.enable');
  await link.call('Debugger.pause');
  const [{ callFrames }] = await paused;
  const frames = callFrames.slice(0, MAX_FRAMES).map(({ functionName, location }) => ({
    functionName,
    url: urls.get(location.scriptId) ?? '',
    lineNumber: location.lineNumber,
    columnNumber: location.columnNumber ?? 0,
  }));
  // With only Node's and Sluice's own frames, the block is over and the worker has gone on.
  return frames.some(isModuleCode) ? { spot: toSpot(frames.map(await fetchSourceMaps(link, frames))) } : {};
}

async function recordCpu(
  link: InspectorLink,
  { durationMs, path }: { durationMs: number; path?: string },
  finish: AbortSignal,
): Promise<Findings> {
  await link.call('Profiler.enable');
  await link.call('Profiler.start');
  await setTimeout(durationMs, undefined, { signal: finish }).catch(() => undefined);
  const { profile } = await link.call<{ profile: Profiler.Profile }>('Profiler.stop');
  const toSource = await fetchSourceMaps(
    link,
    profile.nodes.map(({ callFrame }) => callFrame),
  );
  for (const node of profile.nodes) {
    for (const tick of node.positionTicks ?? [])
      tick.line =
        toSource({ ...node.callFrame, lineNumber: tick.line - 1, columnNumber: LINE_END }).lineNumber + 1;
    node.callFrame = toSource(node.callFrame);
  }
  if (path) await writeFile(path, JSON.stringify(profile));
  return { summary: summarize(profile) };
}
