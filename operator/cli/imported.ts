import { z } from 'zod';
import { DEFAULT_MAX_RETRIES } from '../../runtime/control/settings.ts';
import { API_VERSION, DNS_LABEL } from '../api/common.ts';
import type { Declaration } from '../api/declarations.ts';
import { describeError, validateResource } from '../api/validate.ts';
import { digest } from '../platform/identity.ts';

const READ_AND_WRITE = 6;
const MAX_STEM_LENGTH = 100;
const SPELLABLE = new RegExp(`^${DNS_LABEL}$`);
/** RocketMQ creates these topics for itself, besides those that it names after its clusters and brokers. */
const OWN_TOPIC =
  /^(%RETRY%.*|%DLQ%.*|(RMQ_SYS|rmq_sys)_.*|TBW102|BenchmarkTest|SCHEDULE_TOPIC_XXXX|SELF_TEST_TOPIC|OFFSET_MOVED_EVENT|TRANS_CHECK_MAX_TIME_TOPIC|CHECKPOINT_TOPIC|DefaultHeartBeatSyncerTopic)$/;
const OWN_GROUP =
  /^(TOOLS_CONSUMER|FILTERSRV_CONSUMER|SELF_TEST_C_GROUP|SLUICE_REDRIVE|CID_ONS.*|CID_RMQ_SYS_.*|CID_SYS_RMQ_TRANS|CID_DefaultHeartBeatSyncerTopic)$/;

export const BrokerContents = z.object({
  topicConfigTable: z.record(
    z.string(),
    z.object({ readQueueNums: z.int(), writeQueueNums: z.int(), perm: z.int() }),
  ),
  subscriptionGroupTable: z.record(
    z.string(),
    z.object({
      retryMaxTimes: z.int().default(DEFAULT_MAX_RETRIES),
      consumeMessageOrderly: z.boolean().default(false),
      consumeEnable: z.boolean().default(true),
    }),
  ),
});
export type BrokerContents = z.infer<typeof BrokerContents>;

export interface Imported {
  readonly manifests: object[];
  readonly warnings: string[];
}

/** Where brokers differ, a topic gets the most queues and a group the most retries. */
export function toManifests(
  brokers: readonly BrokerContents[],
  ownNames: readonly string[],
  cluster: string,
): Imported {
  const imported: Imported = { manifests: [], warnings: [] };
  const add = (kind: Declaration['kind'], name: string, spec: object): void => {
    const isSpellable = SPELLABLE.test(name);
    const named = isSpellable ? {} : { [kind === 'Topic' ? 'topicName' : 'groupName']: name };
    const metadata = { name: isSpellable ? name : toResourceName(name) };
    const manifest = {
      apiVersion: API_VERSION,
      kind,
      metadata,
      spec: { clusterRef: { name: cluster }, ...named, ...spec },
    };
    const checked = validateResource(kind, manifest);
    if ('value' in checked) imported.manifests.push(manifest);
    else
      imported.warnings.push(
        `${JSON.stringify(name)} is left out: ${checked.errors.map(describeError).join('; ')}`,
      );
  };
  for (const [name, copies] of gather(brokers.map((it) => it.topicConfigTable))) {
    if (OWN_TOPIC.test(name) || ownNames.some((own) => name === own || name === `${own}_REPLY_TOPIC`))
      continue;
    add('Topic', name, {
      queues: Math.max(...copies.flatMap((it) => [it.readQueueNums, it.writeQueueNums])),
    });
    if (copies.some(({ perm }) => (perm & READ_AND_WRITE) !== READ_AND_WRITE))
      imported.warnings.push(
        `the topic ${JSON.stringify(name)} is closed to sends or reads on some broker, and will be open`,
      );
  }
  for (const [name, copies] of gather(brokers.map((it) => it.subscriptionGroupTable))) {
    if (OWN_GROUP.test(name)) continue;
    const maxRetries = Math.max(...copies.map((it) => it.retryMaxTimes));
    // RocketMQ's defaults are left out, since nobody chose them and a declared value overrides the clients.
    add('ConsumerGroup', name, {
      ...(maxRetries !== DEFAULT_MAX_RETRIES && { maxRetries }),
      ...(copies.some((it) => it.consumeMessageOrderly) && { ordered: true }),
    });
    if (copies.some((it) => !it.consumeEnable))
      imported.warnings.push(
        `the group ${JSON.stringify(name)} is stopped on some broker, and will be free to consume`,
      );
  }
  return imported;
}

function gather<Config>(tables: readonly Record<string, Config>[]): [string, Config[]][] {
  const byName = Map.groupBy(
    tables.flatMap((table) => Object.entries(table)),
    ([name]) => name,
  );
  return [...byName]
    .toSorted(([a], [b]) => a.localeCompare(b))
    .map(([name, entries]) => [name, entries.map(([, config]) => config)]);
}

/**
 * Turns a RocketMQ name into a resource name. A digest keeps `Orders` and `ORDERS` apart, and is the same in every run.
 */
function toResourceName(name: string): string {
  const words =
    name
      .toLowerCase()
      .slice(0, MAX_STEM_LENGTH)
      .match(/[a-z0-9]+/g) ?? [];
  return [...words, digest(name).slice(0, 6)].join('-');
}
