import type { BrokerSettings } from '../../control/settings.ts';
import { isInternalGroup } from '../model/names.ts';
import type { Group } from '../model/shard-state.ts';
import type { Journal } from './journal.ts';

/** A group's activity is logged this many times in a retention period, which is how much longer it stays protected. */
const MARKS_PER_RETENTION = 16;
const MARK_MS = { min: 1000, max: 3_600_000 };
/** Consumers could not connect while the shard was down, so a new master gives them this long to come back. */
const RETURN_MS = 120_000;

/** Knows which groups keep their unread messages past the cluster's retention. */
export class GroupActivity {
  readonly #journal: Journal;
  readonly #startedAtMs: number;
  readonly #seen = new Set<string>();

  constructor(journal: Journal, monotonicMs: number) {
    this.#journal = journal;
    this.#startedAtMs = monotonicMs;
  }

  /** Notes a consumer's call. Some consumers never join their group. */
  note(group: string): void {
    if (this.#journal.state.groups.has(group)) this.#seen.add(group);
  }

  /** Logs ahead that the groups in use are active, so that the next master never takes one for idle too soon. */
  log({ groups: declared, storage }: BrokerSettings, nowMs: number): void {
    const journal = this.#journal;
    for (const { name } of declared) this.note(name);
    const markMs = Math.min(MARK_MS.max, Math.max(MARK_MS.min, storage.retentionMs / MARKS_PER_RETENTION));
    const untilMs = Math.ceil(nowMs + markMs);
    const isDue = (group: Group): boolean => {
      const { activeUntilMs } = group;
      // A mark is too far ahead after the retention has been lowered.
      if (activeUntilMs === undefined || activeUntilMs > untilMs + markMs) return true;
      return activeUntilMs <= nowMs && this.#isInUse(group);
    };
    const groups = [...journal.state.groups.values()].filter((it) => !isInternalGroup(it.name) && isDue(it));
    if (groups.length > 0) {
      if (journal.findNoRoom('bookkeeping')) return;
      journal.record({ kind: 'groupsActive', groups: groups.map(({ name }) => name), untilMs });
    }
    this.#seen.clear();
  }

  /** Names the groups that are declared, or have had a consumer within the cluster's retention. */
  findProtected(
    { groups: declared, storage: { retentionMs } }: BrokerSettings,
    monotonicMs: number,
    ageOf: (sinceMs: number) => number,
  ): Set<string> {
    const isEarly = monotonicMs - this.#startedAtMs < Math.min(retentionMs, RETURN_MS);
    const isActive = (group: Group): boolean =>
      isEarly ||
      this.#isInUse(group) ||
      group.activeUntilMs === undefined ||
      ageOf(group.activeUntilMs) < retentionMs;
    const active = this.#journal.state.groups.values().filter(isActive);
    return new Set([...declared, ...active].map(({ name }) => name));
  }

  #isInUse({ name, members }: Group): boolean {
    return members.size > 0 || this.#seen.has(name);
  }
}
