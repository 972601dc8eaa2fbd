import type {
  BrokerClusterStatus,
  BrokerUserStatus,
  DeclarationStatus,
  ReplacementStatus,
  RpcClusterStatus,
  ShardStatus,
  TuningStatus,
} from '../api/status.ts';
import { isNotice } from '../controllers/notices.ts';
import type { StoredResource } from '../platform/platform.ts';
import { type Cell, show, table, titleOf } from './output.ts';
import { findResources, type ReadOptions } from './resources.ts';

const COUNTS = {
  messages: 'messages',
  bytes: 'bytes',
  expiredUnread: 'expired unread',
  consumers: 'consumers',
  lag: 'lag',
  deadLetters: 'dead letters',
};

export async function status(name: string | undefined, options: ReadOptions): Promise<void> {
  show(options, await findResources(name, options), (resources) =>
    resources.length > 0 ? resources.map(describe).join('\n\n') : 'There are no Sluice resources here.',
  );
}

function describe(resource: StoredResource): string {
  const { namespace, generation = 0 } = resource.metadata;
  const title = `${titleOf(resource)}${namespace === 'default' ? '' : ` in ${namespace}`}`;
  const status: Partial<BrokerClusterStatus> = (resource.status ?? {}) as Partial<BrokerClusterStatus>;
  const condition = status.conditions?.find((it) => it.status !== 'False');
  if (!condition) return `${title}: no operator has seen it yet`;
  const behind = (status.observedGeneration ?? 0) < generation ? ' (before the last change to its spec)' : '';
  const notices = (status.conditions ?? []).filter(
    (it) => (isNotice(it) || it.type === 'Failing') && it.status === 'True',
  );
  const rows = [...notices.map(({ type, message }) => [type.toLowerCase(), message]), ...detailRows(status)];
  rows.push(...((status as RpcClusterStatus).replacements ?? []).map(replacementRow));
  const state = condition.status === 'Unknown' ? 'Unknown' : condition.type;
  const but = notices.some(({ type }) => type === 'Failing') ? ', but calls are failing' : '';
  const heading = `${title}: ${state}, ${condition.reason}${but}${behind}\n  ${condition.message}`;
  return rows.length > 0 ? `${heading}\n${table(rows, '  ')}` : heading;
}

function detailRows(status: Partial<BrokerClusterStatus>): Cell[][] {
  const {
    endpoints = {},
    credentials,
    adminCredentials,
    unsignedClients = [],
    tuning,
    shards = [],
    members = [],
  } = status;
  const rows: Cell[][] = Object.entries<string>(endpoints);
  for (const [field, label] of Object.entries(COUNTS)) {
    const count = (status as DeclarationStatus)[field as keyof typeof COUNTS];
    if (count !== undefined) rows.push([label, count]);
  }
  if (credentials) rows.push(['credentials', credentials]);
  rows.push(...keyRows(status as BrokerUserStatus));
  if (adminCredentials) rows.push(['admin credentials', adminCredentials]);
  if (unsignedClients.length > 0) rows.push(['unsigned clients', unsignedClients.join(' ')]);
  if (tuning) {
    const { reason, pinned } = tuning;
    rows.push(['sizes', describeSizes(tuning)], ['why', reason]);
    if (pinned) rows.push(['pinned', `${pinned.join(', ')} (sluice resize --auto releases them)`]);
  }
  rows.push(...shards.flatMap(shardRows));
  for (const { name, role, ready } of members) {
    rows.push(['member', `${name}: ${role}, ${ready ? 'ready' : 'not ready'}`]);
  }
  return rows;
}

function keyRows({ keyVersion, nextKeyAccepted, oldKeysExpireAt }: BrokerUserStatus): Cell[][] {
  const rows: Cell[][] = [];
  if (keyVersion !== undefined) rows.push(['key version', keyVersion]);
  if (nextKeyAccepted !== undefined)
    rows.push(['next key', nextKeyAccepted ? 'accepted' : 'not yet accepted']);
  if (oldKeysExpireAt) rows.push(['old keys expire', oldKeysExpireAt]);
  return rows;
}

function replacementRow({ time, member, worker, reason, methods, message }: ReplacementStatus): Cell[] {
  const during = methods.length > 0 ? ` in ${methods.join(' or ')}` : '';
  return ['lost worker', `${time} ${worker} of ${member}, ${reason}${during}: ${message}`];
}

function shardRows({ name, epoch, master = 'none', inSync, storageHeldBy }: ShardStatus): Cell[][] {
  const summary = [
    'shard',
    `${name}: epoch ${epoch}, master ${master}, in sync ${inSync.join(' ') || 'none'}`,
  ];
  return storageHeldBy ? [summary, ['storage', `${name} is filling: ${storageHeldBy}`]] : [summary];
}

export function describeSizes({ handlers, ioThreads, workers, executors = {} }: TuningStatus): string {
  const named = Object.entries(executors).map(([name, size]) => `${name} ${size}`);
  return `handlers ${handlers}${named.length > 0 ? ` (${named.join(', ')})` : ''}, IO threads ${ioThreads}, workers ${workers}`;
}
