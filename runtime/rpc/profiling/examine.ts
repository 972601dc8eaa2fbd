import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import type { Debugger, Profiler } from 'node:inspector';
import { setTimeout } from 'node:timers/promises';
import type { Examination, Findings } from '../model/examination.ts';
import type { InspectorLink } from './inspector-link.ts';
import { fetchSourceMaps } from './source-maps.ts';
import { isModuleCode, summarize, toSpot } from './spots.ts';

const MAX_FRAMES = 64;
const RESET_ROUNDS = 4;
const RESET_GAP_MS = 7;
const NO_FRAME = { functionName: '', lineNumber: 0, columnNumber: 0 };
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
  const { urls, pause } = await enableDebugger(link);
  const callFrames = await pause();
  const frames = callFrames.slice(0, MAX_FRAMES).map(({ functionName, location }) => ({
    functionName,
    url: urls.get(location.scriptId) ?? '',
    lineNumber: location.lineNumber,
    columnNumber: location.columnNumber ?? 0,
  }));
  // With only Node's and Sluice's own frames, the block is over and the worker has gone on.
  return frames.some(isModuleCode) ? { spot: toSpot(frames.map(await fetchSourceMaps(link, frames))) } : {};
}

interface Pauser {
  /** These are the URLs of the scripts, by their ids. */
  readonly urls: ReadonlyMap<string, string>;
  readonly pause: () => Promise<Debugger.CallFrame[]>;
  readonly resume: () => Promise<unknown>;
}

async function enableDebugger(link: InspectorLink): Promise<Pauser> {
  const urls = new Map<string, string>();
  link.on('Debugger.scriptParsed', ({ scriptId, url }: Debugger.ScriptParsedEventDataType) =>
    urls.set(scriptId, url),
  );
  // A `debugger` statement can pause the worker before it is asked to.
  let paused = once(link, 'Debugger.paused');
  await link.call('Debugger.enable');
  return {
    urls,
    async pause() {
      await link.call('Debugger.pause');
      return ((await paused) as [Debugger.PausedEventDataType])[0].callFrames;
    },
    resume() {
      paused = once(link, 'Debugger.paused');
      return link.call('Debugger.resume');
    },
  };
}

/**
 * A profiler does not know the loops that V8 optimized before it started, and gives their time to their callers. A
 * breakpoint that is set and removed has a function optimized anew, so this does that where the worker is mostly found.
 */
async function startAfterReset(link: InspectorLink): Promise<void> {
  const { urls, pause, resume } = await enableDebugger(link);
  const locations: Debugger.Location[] = [];
  for (let round = 1; round <= RESET_ROUNDS; round++) {
    const [{ location }] = (await pause()) as [Debugger.CallFrame];
    if (isModuleCode({ ...NO_FRAME, url: urls.get(location.scriptId) ?? '' })) locations.push(location);
    if (round === RESET_ROUNDS) break;
    await resume();
    await setTimeout(RESET_GAP_MS);
  }
  // Disabling the debugger removes the breakpoints, and lets the worker go on. Setting one twice fails.
  await Promise.allSettled(locations.map((location) => link.call('Debugger.setBreakpoint', { location })));
  await link.call('Profiler.start');
  await link.call('Debugger.disable');
}

async function recordCpu(
  link: InspectorLink,
  { durationMs, path }: { durationMs: number; path?: string },
  finish: AbortSignal,
): Promise<Findings> {
  await link.call('Profiler.enable');
  // Resuming would end a pause of the user's own debugger too.
  const isDebugged = await link.evaluate(() => Boolean(process.getBuiltinModule('inspector').url()), null);
  await (isDebugged ? link.call('Profiler.start') : startAfterReset(link));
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
