import { rm } from 'node:fs/promises';
import type { z } from 'zod';
import { BrokerClusterStatus, type ClusterStatus, type Status, TuningStatus } from '../api/status.ts';
import type { ResourceIdentity } from '../platform/platform.ts';
import { pathIn, readTextIfPresent, writeDurably } from './data-dir.ts';

/** Kubernetes would keep this part of a status across a restart, so `sluice dev` keeps it in a file. */
interface Part {
  readonly area: 'tuning' | 'shards';
  readonly schema: z.ZodType<Partial<ClusterStatus>>;
  /** Returns what the file should hold, or undefined if there is nothing to save. */
  readonly pick: (status: Partial<BrokerClusterStatus>) => object | undefined;
  /** This tells the user what is lost if the file is damaged. */
  readonly loss: string;
}

const PARTS: readonly Part[] = [
  {
    area: 'tuning',
    schema: TuningStatus.transform((tuning) => ({ tuning })),
    pick: ({ tuning }) => {
      const { handlers, ioThreads, workers, executors, changes } = tuning ?? {};
      return changes && { handlers, ioThreads, workers, executors, changes, reason: changes.at(-1)?.message };
    },
    loss: 'the sizes are learned again',
  },
  {
    area: 'shards',
    schema: BrokerClusterStatus.pick({ deleting: true }),
    pick: ({ shards, deleting }) => shards && { deleting },
    loss: 'a deletion of a topic or group that was under way is not finished',
  },
];

/** A damaged file is reported, and deleted so that it is reported once. */
export async function readKeptStatus(
  dataDir: string,
  resource: ResourceIdentity,
  repaired: (message: string) => void,
): Promise<ClusterStatus | undefined> {
  let status: ClusterStatus | undefined;
  for (const part of PARTS) {
    const path = pathOf(dataDir, resource, part);
    try {
      const text = await readTextIfPresent(path);
      if (text !== undefined)
        status = {
          ...status,
          ...part.schema.parse(JSON.parse(text)),
          observedGeneration: -1,
        } as ClusterStatus;
    } catch {
      await rm(path, { recursive: true, force: true });
      repaired(`${path} was damaged, so ${part.loss}`);
    }
  }
  return status;
}

export async function saveKeptStatus(
  dataDir: string,
  resource: ResourceIdentity,
  before: Status | undefined,
  after: Status,
): Promise<void> {
  for (const part of PARTS) {
    const [old, next] = [before, after].map((status) =>
      JSON.stringify(part.pick((status ?? {}) as BrokerClusterStatus)),
    );
    if (next && next !== old) await writeDurably(pathOf(dataDir, resource, part), next);
  }
}

function pathOf(dataDir: string, resource: ResourceIdentity, { area }: Part): string {
  return pathIn(dataDir, resource, area, `${resource.kind}-${resource.metadata.name}.json`);
}
