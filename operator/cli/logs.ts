import { once, setMaxListeners } from 'node:events';
import type { Cluster } from '../api/kinds.ts';
import { suggest } from '../api/validate.ts';
import { readDevLogs } from '../local/log-socket.ts';
import { UserError } from '../platform/errors.ts';
import { LineBuffer, type LogLine, type LogReader, type LogRequest } from '../platform/logs.ts';
import type { StoredResource } from '../platform/platform.ts';
import { parseEntry } from './log-entry.ts';
import { type FilterOptions, type LogFilter, matches, readFilter, readsContent } from './log-filter.ts';
import { entryItem, entryText } from './log-text.ts';
import { type OutputOptions, titleOf, warn } from './output.ts';
import { findCluster, type PlaceOptions } from './resources.ts';

const DEFAULT_TAIL_LINES = 100;

export interface LogsOptions extends PlaceOptions, OutputOptions, FilterOptions {
  /** This is Infinity for all the earlier lines. */
  readonly tail?: number;
  readonly follow: boolean;
}

export async function logs(name: string, options: LogsOptions): Promise<void> {
  const filter = readFilter(options, Date.now());
  const tail = options.tail ?? ((filter.sinceMs ?? filter.traceId) ? Infinity : DEFAULT_TAIL_LINES);
  const cluster = await findCluster(name, options);
  const stop = new AbortController();
  const { signal } = stop;
  // Each member's stream listens to these.
  setMaxListeners(0, signal, process.stdout);
  process.stdout.once('error', () => stop.abort());
  const print = async (line: LogLine): Promise<void> => {
    const entry = parseEntry(line);
    if (!matches(filter, entry)) return;
    const { stdout } = process;
    const text =
      options.output === 'text'
        ? entryText(entry, { nowMs: Date.now(), stream: stdout })
        : entryItem(entry, options);
    if (!stdout.write(`${text}\n`)) await once(stdout, 'drain', { signal });
  };
  try {
    const tailLines = tail === Infinity || readsContent(filter) ? undefined : tail;
    const reader = await openReader(cluster, options, { ...filter, tailLines, signal, notify: warn });
    checkMembers(cluster, reader.members, options);
    const earlier = tail === Infinity ? reader.earlier() : await lastMatches(reader.earlier(), filter, tail);
    for await (const line of earlier) await print(line);
    if (options.follow) await reader.follow(print);
  } catch (error) {
    // The signal has aborted only if a reader such as `head` has seen enough.
    if (!signal.aborted) throw error;
  } finally {
    stop.abort();
  }
}

async function openReader(
  cluster: StoredResource,
  options: PlaceOptions,
  request: LogRequest,
): Promise<LogReader> {
  if (options.dataDir !== undefined) return readDevLogs(options.dataDir, cluster, request);
  const { connect } = await import('../kubernetes/reader.ts');
  const { ClusterLogs } = await import('../kubernetes/cluster-logs.ts');
  return ClusterLogs.open(connect(options).client, cluster as Cluster, request);
}

function checkMembers(
  cluster: StoredResource,
  known: readonly string[],
  { member, follow }: LogsOptions,
): void {
  const unknown = member?.find((name) => !known.includes(name));
  if (known.length === 0) {
    const next = follow && !member ? 'waiting for some' : 'sluice status says why';
    const message = `${titleOf(cluster)} has no members; ${next}`;
    if (member) throw new UserError(message);
    warn(message);
  } else if (unknown !== undefined)
    throw new UserError(
      `--member: ${titleOf(cluster)} has no member "${unknown}"; ${suggest(unknown, known)}`,
    );
}

async function lastMatches(
  lines: AsyncIterable<LogLine>,
  filter: LogFilter,
  count: number,
): Promise<Iterable<LogLine>> {
  const last = new LineBuffer(count);
  for await (const line of lines) if (matches(filter, parseEntry(line))) last.add(line);
  const held = last.end - last.start;
  if (held < Math.min(count, last.end))
    warn(`only the last ${held} lines fit in memory; --tail all prints all`);
  return last.values();
}
