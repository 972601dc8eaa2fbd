import { Counter, Gauge, type Registry } from '@prometheus-io/client';
import { type BrokerReport, REPAIR_KINDS } from '../control/report.ts';

const GAUGES = {
  usedBytes: ['storage_used_bytes', 'The log and its indexes.'],
  capacityBytes: ['storage_capacity_bytes', 'spec.storage.size, or less if the volume has less.'],
  pendingTimers: ['timers_pending', 'Delayed messages and retries that are not yet delivered.'],
  openTransactions: ['transactions_open', 'Half messages that are neither committed nor rolled back.'],
} as const;

/** The broker keeps these totals itself, so the counters are set and not added to. */
export class BrokerMetrics {
  readonly #gauges: [keyof typeof GAUGES, Gauge][];
  readonly #expired: Counter<'group'>;
  readonly #unsigned: Counter;
  readonly #repairs: Counter<'kind'>;
  readonly #overdue: Gauge;

  constructor(registry: Registry) {
    const registers = [registry];
    this.#gauges = Object.entries(GAUGES).map(([field, [name, help]]) => [
      field as keyof typeof GAUGES,
      new Gauge({ name: `sluice_${name}`, help, registers }),
    ]);
    this.#expired = new Counter({
      name: 'sluice_expired_unread_messages_total',
      help: 'Messages that were deleted before a group had consumed them, or from a topic with no group.',
      labelNames: ['group'],
      registers,
    });
    this.#repairs = new Counter({
      name: 'sluice_storage_repairs_total',
      help: 'Repairs that this member has made to its volume.',
      labelNames: ['kind'],
      registers,
    });
    this.#overdue = new Gauge({
      name: 'sluice_timer_overdue_seconds',
      help: 'How long the earliest undelivered timer has been due.',
      registers,
    });
    this.#unsigned = new Counter({
      name: 'sluice_unsigned_connections_total',
      help: 'Connections that Permissive mode let in without a signature.',
      registers,
    });
  }

  set(report: BrokerReport): void {
    for (const [field, gauge] of this.#gauges) gauge.set(report[field]);
    this.#expired.reset();
    for (const { group, messages } of report.expired) this.#expired.inc({ group }, messages);
    this.#overdue.set(report.timerOverdueMs / 1000);
    this.#repairs.reset();
    for (const kind of REPAIR_KINDS) this.#repairs.inc({ kind }, report.repairs[kind] ?? 0);
    this.#unsigned.reset();
    this.#unsigned.inc(report.unsignedConnections);
  }
}
