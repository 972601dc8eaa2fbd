// Runs the replication simulator's operator in simulated time. That simulator explores stale and rival operators.
import { chooseRoute } from '../../../operator/failover/decide.ts';
import { type ReplicaStatus, type ShardRecord, SILENCE_LIMIT_MS } from '../../../runtime/control/shard.ts';
import { START_OF_TIME_MS } from '../node/node-process.ts';
import { Operator } from '../replication/operator.ts';
import type { Process } from './process.ts';
import type { World } from './world.ts';

const API_LATENCY_MS = 30;
const REPORT_INTERVAL_MS = 1000;

export class ShardOperator {
  readonly host = 'operator';
  /** The members that the shard's address leads to. It stays as it is while the operator is away. */
  route: readonly string[];
  isAway = false;
  readonly #world: World;
  readonly #operator = new Operator('operator');
  readonly #heardAtMs = new Map<string, number>();
  readonly #told = new WeakMap<Process, ShardRecord>();
  readonly #toldTimeAtMs = new WeakMap<Process, number>();

  constructor(world: World) {
    this.#world = world;
    this.route = world.mix.members;
  }

  get record() {
    return this.#operator.known.record;
  }

  get waitingFor() {
    return this.#operator.waitingFor;
  }

  hear(process: Process, status: ReplicaStatus) {
    const { network, timeline } = this.#world;
    const { host } = process;
    if (this.isAway || network.isCut(host, this.host)) return;
    const nowMs = timeline.nowMs - timeline.skippedMs;
    this.#heardAtMs.set(host, nowMs);
    this.#operator.observations.set(host, { host, replicationPort: 1, remotingPort: 1, ...status });
    for (const [name, atMs] of this.#heardAtMs) if (nowMs - atMs > SILENCE_LIMIT_MS) this.lose(name);
    const isTimeDue = timeline.nowMs - (this.#toldTimeAtMs.get(process) ?? Infinity) >= REPORT_INTERVAL_MS;
    if (isTimeDue && !network.isCut(this.host, host)) this.#tellTime(process);
    this.#tell(process);
    this.#decide();
  }

  lose(name: string) {
    this.#heardAtMs.delete(name);
    this.#operator.observations.delete(name);
  }

  #decide() {
    const { timeline, random, mix, counts } = this.#world;
    const operator = this.#operator;
    if (operator.write) return;
    operator.write = operator.decide(mix);
    if (!operator.write) return;
    timeline.input(random.between(1, API_LATENCY_MS), () => {
      const record = operator.write!.record!;
      if (record.master && !this.record?.master && record.epoch > 1) counts.elections++;
      this.#world.trace?.('the operator records', record);
      [operator.known, operator.write] = [operator.write!, undefined];
      if (this.isAway) return;
      this.route = chooseRoute(record, [...operator.observations.values()]);
      for (const process of this.#world.processes) this.#tell(process);
      this.#decide();
    });
  }

  #tell(process: Process) {
    const { record } = this;
    if (!record || this.#told.get(process) === record) return;
    this.#told.set(process, record);
    this.#world.network.carry(this, process, () => {
      this.#tellTime(process);
      process.member.assign(record);
    });
  }

  /** The operator's clock is always right. */
  #tellTime(process: Process) {
    const { nowMs } = this.#world.timeline;
    this.#toldTimeAtMs.set(process, nowMs);
    void process.member.handleCommand({
      name: 'clock',
      reading: { wallMs: START_OF_TIME_MS + nowMs, steadyMs: nowMs },
    });
  }
}
