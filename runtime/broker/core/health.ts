import { LRUCache } from 'lru-cache';
import { MAX_REPORTED_GROUPS, NO_GROUP, toProblem } from '../../control/report.ts';
import type { BrokerReport, Problem, RepairKind, Report } from '../../control/report.ts';
import type { BrokerSettings } from '../../control/settings.ts';
import { isInternalGroup } from '../model/names.ts';
import type { ShardState } from '../model/shard-state.ts';
import { drainingOf, findUnread, listReaders } from '../features/unread.ts';
import { listContents } from '../features/rejoin.ts';
import { measureSpace } from '../features/space.ts';
import type { Term } from './term.ts';
import type { ShardStore } from '../store/shard-store.ts';

/** The clients that a move from Permissive to Required would shut out. */
export class UnsignedClients {
  connections = 0;
  readonly hosts = new LRUCache<string, true>({ max: 16 });

  note(host: string): void {
    this.connections++;
    this.hosts.set(host, true);
  }
}

/** Counts what the store has repaired since the process began, and makes an event of each repair. */
export class RepairTally {
  readonly counts: Partial<Record<RepairKind, number>> = {};
  readonly #warn: (problem: Problem) => void;

  constructor(warn: (problem: Problem) => void) {
    this.#warn = warn;
  }

  note(kind: RepairKind, message: string): void {
    this.counts[kind] = (this.counts[kind] ?? 0) + 1;
    this.#warn(toProblem(kind === 'loss' ? 'StorageDamaged' : 'StorageRepaired', message));
  }
}

interface Parts {
  readonly store: ShardStore;
  readonly settings: BrokerSettings;
  readonly term: Term | undefined;
  readonly diskStuck: boolean;
  readonly shardName: string;
  readonly repairs: BrokerReport['repairs'];
}

export function describeHealth(parts: Parts, unsigned: UnsignedClients): Pick<Report, 'problem' | 'broker'> {
  const { store, settings, term } = parts;
  const state = term?.state ?? store.state;
  const { pendingTimers, preparedMessages } = state;
  const draining = drainingOf(settings, parts.shardName);
  return {
    problem: findProblem(parts),
    broker: {
      declared: term?.reconciler.describe((topic) => term.roomOf(topic)),
      readers: term && settings.shards.some((shard) => shard.draining) ? listReaders(term.state) : undefined,
      left: term && draining && { isClosed: draining === 'Closed', ...findUnread(term.state) },
      logOffset: store.state.appliedOffset,
      contents: term && settings.listsContents ? listContents(store.state) : undefined,
      hasRejoined: term?.reconciler.hasRejoined,
      ...measureSpace(store, settings.storage),
      ...(term && { holder: term.holder, scanFanOut: term.scanFanOut }),
      conflicts: term?.conflicts
        .slice(0, MAX_REPORTED_GROUPS)
        .map(({ group, message }) => ({ group, message: toProblem('', message).message })),
      pendingTimers,
      timerOverdueMs: term?.timerOverdueMs ?? 0,
      repairs: parts.repairs,
      openTransactions: preparedMessages.size,
      expired: listExpired(state),
      unsignedConnections: unsigned.connections,
      unsignedHosts: [...unsigned.hosts.keys()].sort(),
    },
  };
}

function listExpired({ groups, expiredWithNoGroup = 0 }: ShardState): BrokerReport['expired'] {
  return [...groups.values(), { name: NO_GROUP, expired: expiredWithNoGroup }]
    .filter(({ name, expired }) => expired > 0 && !isInternalGroup(name))
    .sort((a, b) => b.expired - a.expired)
    .slice(0, MAX_REPORTED_GROUPS)
    .map(({ name, expired }) => ({ group: name, messages: expired }));
}

/** A fault that stops writes gives the reason, since the operator goes by it. Every fault is in the message. */
function findProblem({ store, term, diskStuck }: Parts): Problem | undefined {
  const { isExhausted } = store.volume;
  const fullness = term?.fullness;
  const faults = [
    [
      'StorageFull',
      isExhausted && 'the volume has no free space, so this member writes nothing until it has',
    ],
    [
      'StorageFull',
      !isExhausted &&
        store.lacksRoomToCopy &&
        "the volume has no room for the master's messages, so this member cannot catch up",
    ],
    ['StorageStuck', diskStuck && !isExhausted && 'its disk has finished no write for some seconds'],
    ['StorageFull', !isExhausted && fullness && [fullness, term.holder].filter(Boolean).join('; ')],
    ['StorageDamaged', store.damage],
    ['StateFull', term?.stateFullness],
  ] as const;
  const found = faults.filter(([, text]) => text);
  return found[0] && toProblem(found[0][0], found.map(([, text]) => text).join('; '));
}
