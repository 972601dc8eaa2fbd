import { once } from 'node:events';
import { pino } from 'pino';
import { FileWatch } from '../../runtime/control/file-watch.ts';
import { type BrokerClusterStatus, findCondition } from '../api/status.ts';
import { Operator } from '../controllers/operator.ts';
import { LocalPlatform } from '../local/platform.ts';
import { readManifests } from '../manifests/manifests.ts';
import { messageOf } from '../platform/errors.ts';
import type { StoredResource } from '../platform/platform.ts';
import { isRoutine, parseEntry } from './log-entry.ts';
import { entryText } from './log-text.ts';
import { say, table, titleOf, warn } from './output.ts';
import { stopSignal } from './signals.ts';

/** Debuggers look for Node at this port. */
const DEFAULT_DEBUG_PORT = 9229;

export interface DevOptions {
  readonly dataDir: string;
  readonly ephemeralPorts: boolean;
  readonly allowHost?: string[];
  readonly inspect?: boolean;
  readonly inspectPort?: number;
  readonly verbose: boolean;
}

/** Standard output gets the addresses and then `ready`. Events and members' output go to standard error. */
export async function dev(files: readonly string[], options: DevOptions): Promise<void> {
  const manifests = await readManifests(files);
  let announced = false;
  const platform: LocalPlatform = new LocalPlatform({
    ...options,
    debugPort: options.inspect ? (options.inspectPort ?? DEFAULT_DEBUG_PORT) : undefined,
    manifests,
    observer: {
      statusChanged: (resource, previous) => {
        const now = findCondition(resource.status, 'Reconciling');
        const isNews =
          now?.status === 'True' && now.reason !== findCondition(previous, 'Reconciling')?.reason;
        // The steps of an ordinary start are shown only with --verbose.
        if (isNews && (announced || options.verbose || now.reason === 'ClusterNotFound'))
          warn(`${titleOf(resource)} ${now.reason}: ${now.message}`);
        if (announced || !platform.allResources().every(isReady)) return;
        announced = true;
        say(`${table(platform.allResources().flatMap(addressRows))}\nready`);
      },
      event: (resource, { reason, message }) => warn(`${titleOf(resource)} ${reason}: ${message}`),
      output: (line) => {
        const entry = parseEntry(line);
        const stream = process.stderr;
        if (options.verbose || !isRoutine(entry))
          stream.write(`${entryText(entry, { nowMs: line.timeMs, stream })}\n`);
      },
    },
  });
  const watch = new FileWatch(() => {
    readManifests(files).then(
      (changed) => {
        warn('the manifests changed; applying them');
        watch.add(changed.files);
        platform.update(changed);
      },
      (error: unknown) =>
        warn(`${messageOf(error)}\nthe manifests were not applied; the last good ones go on running`),
    );
  });
  const stopped = once(stopSignal(), 'abort');
  const operator = new Operator(platform, pino({ level: 'warn', base: undefined }, process.stderr));
  try {
    await operator.start();
    operator.setLeading(true);
    if (!files.includes('-')) watch.add([...files, ...manifests.files]);
    await stopped;
  } finally {
    watch.close();
    await operator.stop();
  }
}

function isReady({ status }: StoredResource): boolean {
  return findCondition(status, 'Ready')?.status === 'True';
}

function addressRows(resource: StoredResource): string[][] {
  const { endpoints, credentials } = resource.status as BrokerClusterStatus;
  // A user's endpoints are its cluster's, which are listed already.
  const places = Object.entries({
    ...(resource.kind !== 'BrokerUser' && endpoints),
    ...(credentials && { credentials }),
  });
  return places.map((place) => [titleOf(resource), ...place]);
}
