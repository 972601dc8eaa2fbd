import { fieldOf } from '../../runtime/control/executors.ts';
import type { MethodState } from '../../runtime/control/method-state.ts';
import type { Load, MethodLoad, Report } from '../../runtime/control/report.ts';
import { DEFAULT_HANDLERS } from './bounds.ts';
import { findScanWaits, hasBrokerScans } from './broker-waits.ts';
import { blameDependency, blameHang, findCallFaults, isUnproven, NOTABLE_LOST_SHARE } from './call-faults.ts';
import { duration, maxBy, mebibytes, percent, sum } from './figures.ts';
import { CAUSES, type Finding } from './finding.ts';
import { describeMethod } from './method-names.ts';
import { hasStopped, type Pool, poolsOf } from './pools.ts';
import { busyness, freeMemoryBytes, isOutOfCpu, isSaturated, onCpuShare } from './pressure.ts';

/**
 * A flush or a replica counts as slow from here on, as in RocketMQ's own buckets. A healthy disk and network take a few
 * milliseconds.
 */
const SLOW_STORE_MS = 50;
const STALLED_READER_MS = 1500;
const LONG_TIMEOUT_MS = 60_000;
const NOTABLE_UNSERVED_SHARE = 0.01;

/** Finds what slows one member. `pastKnee` names the pools for which the tuner found that more handlers do not help. */
export function diagnose(member: string, report: Report, pastKnee: readonly string[] = []): Finding[] {
  const { load } = report;
  const pools = poolsOf(report);
  const isPodFull = isOutOfCpu(load) || isSaturated(report, 'workers');
  const faults = findCallFaults(member, report, isPodFull);
  const findings = [
    ...findFullResources(member, report),
    ...findSlowPeers(member, load),
    ...faults,
    ...pools.flatMap(
      (pool) =>
        (hasBrokerScans(pool, report) ? findScanWaits(member, pool, report) : undefined) ??
        findWaits(member, pool, { isPodFull, isPastKnee: pastKnee.includes(pool.name), faults }) ??
        [],
    ),
  ];
  return (findings.length > 0 ? findings : findOtherLosses(member, load))
    .map((it) => ({ ...it, member }))
    .sort(byCause);
}

export function byCause(a: Finding, b: Finding): number {
  return (
    Number(b.isOutage ?? false) - Number(a.isOutage ?? false) ||
    CAUSES.indexOf(a.cause) - CAUSES.indexOf(b.cause)
  );
}

function findFullResources(member: string, report: Report): Finding[] {
  const { load } = report;
  const { residentBytes, memoryLimitBytes = 0, usedCores, availableCores, throttled } = load;
  const findings: Finding[] = [];
  const morePods = load.workers.length > 0 ? 'spec.replicas' : 'spec.shards';
  if (freeMemoryBytes(load) < 0) {
    const evidence = `${member} holds ${mebibytes(residentBytes)} of its ${mebibytes(memoryLimitBytes)} of memory`;
    findings.push({ cause: 'Memory', evidence, remedy: 'raise spec.resources.limits.memory' });
  }
  if (isOutOfCpu(load)) {
    const stops = throttled > 0 ? `, and its quota stops it in ${percent(throttled)} of periods` : '';
    const evidence = `${member} uses ${usedCores.toFixed(2)} of its ${availableCores} cores${stops}${blameMethod(load)}`;
    return [
      ...findings,
      { cause: 'Cpu', evidence, remedy: `raise spec.resources.limits.cpu or ${morePods}` },
    ];
  }
  if (isSaturated(report, 'workers')) {
    const offCpu = onCpuShare(load) < 0.5 ? ', mostly blocked or waiting for a core' : '';
    const evidence = `the workers of ${member} are ${percent(busyness(load, 'workers'))} busy${offCpu}${blameMethod(load)}`;
    findings.push({
      cause: 'Workers',
      evidence,
      remedy: 'raise spec.workers.max, the CPU limit or spec.replicas',
    });
  }
  if (isSaturated(report, 'ioThreads')) {
    const thread = load.ioThreads.indexOf(busyness(load, 'ioThreads'));
    const evidence = `IO thread ${thread} of ${member} is ${percent(load.ioThreads[thread]!)} busy, with ${mebibytes(load.network.receiveQueueBytes)} unread in the kernel`;
    findings.push({
      cause: 'IoThreads',
      evidence,
      remedy: `raise spec.ioThreads.max or ${morePods}, and have clients open more connections`,
    });
  }
  return findings;
}

function blameMethod({ methods }: Load): string {
  const top = maxBy(methods, ({ threadMs }) => threadMs);
  if (!top?.threadMs) return '';
  return `; ${describeMethod(top.name)} takes ${percent(top.threadMs / sum(methods.map((it) => it.threadMs)))} of the workers' time${nameVictim(methods, top)}`;
}

/**
 * Returns a clause about the method that is served worst because of `culprit`, or nothing if no method loses many
 * calls.
 */
function nameVictim(methods: readonly MethodLoad[], culprit: MethodLoad | undefined): string {
  const victim = maxBy(
    methods.filter(
      (it) => it !== culprit && lostShareOf(it) > NOTABLE_LOST_SHARE && it.unserved + it.late > it.failed,
    ),
    lostShareOf,
  );
  return victim ? `; ${percent(lostShareOf(victim))} of the calls of ${victim.name} get no result` : '';
}

function lostShareOf({ completed, late, failed, unserved }: MethodLoad): number {
  return (late + failed + unserved) / (completed + unserved || 1);
}

function findSlowPeers(
  member: string,
  { stages: { flush }, replicas, network: { stalledReader } }: Load,
): Finding[] {
  const findings: Finding[] = [];
  if (flush.ms > SLOW_STORE_MS * flush.calls) {
    const evidence = `the disk of ${member} takes ${duration(flush.ms / flush.calls)} for each flush`;
    findings.push({
      cause: 'Disk',
      evidence,
      remedy: 'give spec.storage a faster storage class, or set spec.storage.flush to Async',
    });
  }
  for (const { name, acks, ackMs, waitingMs } of replicas) {
    const delayMs = acks > 0 ? ackMs / acks : waitingMs;
    if (delayMs <= SLOW_STORE_MS) continue;
    const evidence = `the replica ${name} takes ${duration(delayMs)} to acknowledge what ${member} sends it`;
    findings.push({
      cause: 'Replica',
      evidence,
      remedy: `check the node, network and disk of ${name}`,
    });
  }
  if (stalledReader && stalledReader.forMs > STALLED_READER_MS) {
    const { address, bytes, forMs } = stalledReader;
    const evidence = `the client at ${address} has not read for ${duration(forMs)}, and ${member} holds ${mebibytes(bytes)} for it`;
    findings.push({
      cause: 'Client',
      evidence,
      remedy: 'have that client read its responses, since no setting helps it',
    });
  }
  return findings;
}

/** A member that loses calls is never called healthy, even if nothing else explains them. */
function findOtherLosses(member: string, { methods }: Load): Finding[] {
  return methods.flatMap((method) => {
    const { name } = method;
    const share = lostShareOf(method);
    if (share <= NOTABLE_LOST_SHARE) return [];
    return {
      cause: 'Bursts',
      method: name,
      losesCalls: true,
      evidence: `${percent(share)} of the calls of ${name} on ${member} get no result, mostly after waiting for a handler or a worker`,
      remedy: "check the callers' deadlines, and look for code that blocks a worker",
    };
  });
}

interface Circumstances {
  readonly isPodFull: boolean;
  readonly isPastKnee: boolean;
  readonly faults: readonly Finding[];
}

/** Calls that wait behind a fault are not helped by more handlers or a longer queue. */
function findWaits(member: string, pool: Pool, circumstances: Circumstances): Finding | undefined {
  const { name, isShort, stalledBy, methods, waiting } = pool;
  const { faults } = circumstances;
  if (stalledBy && hasStopped(stalledBy)) {
    const effect = `${Math.round(waiting)} more wait for the handlers of the ${name} executor`;
    const isExplained = faults.some(({ method }) => method === stalledBy.name);
    if (isExplained || (mayBeSlow(stalledBy) && pool.unservedRate === 0)) return undefined;
    if (isShort) return blameHang(member, stalledBy, effect);
  }
  const isBehindOutage = faults.some(
    ({ cause, method, isOutage }) =>
      isOutage &&
      (method === methods[0]?.name || (!isShort && (cause === 'Spinning' || cause === 'Crashes'))),
  );
  return isBehindOutage ? undefined : findShortage(member, pool, circumstances);
}

/** Tells whether a method's timeout says that its calls are long, while none has ended yet to say otherwise. */
function mayBeSlow(state: MethodState): boolean {
  return (state.timeoutMs ?? 0) >= LONG_TIMEOUT_MS && isUnproven(state);
}

function findShortage(
  member: string,
  pool: Pool,
  { isPodFull, isPastKnee }: Circumstances,
): Finding | undefined {
  const { name, handlers, serviceMs, isShort, waiting, unservedRate } = pool;
  const calls = `calls of ${pool.methods[0]?.name ?? `the ${name} executor`}`;
  if (!isPodFull && isShort && isPastKnee)
    return blameDependency(`${calls} spend ${duration(serviceMs)}`, member, 'more at once finish no more');
  const refusals = `${Math.round(unservedRate)} calls/s are refused or expire`;
  if (isShort) {
    const evidence = `the ${handlers} handlers of the ${name} executor of ${member} are held by ${calls} for ${duration(serviceMs)} each, so ${Math.round(waiting)} wait${unservedRate > 0 ? ` and ${refusals}` : ''}${nameVictim(pool.methods, pool.methods[0])}`;
    const field = name.startsWith('method.')
      ? `spec.methods.${name.slice('method.'.length)}.maxConcurrency`
      : fieldOf(name, 'handlers');
    return {
      cause: 'Handlers',
      evidence,
      remedy: `raise ${field} to about ${Math.min(pool.demand, DEFAULT_HANDLERS.max)}, if what the calls wait for can take more`,
    };
  }
  if (pool.bytesRefused === 0) {
    if (isPodFull || unservedRate <= NOTABLE_UNSERVED_SHARE * pool.offeredRate) return undefined;
    return {
      cause: 'Bursts',
      evidence: `${member} has room on average, yet ${refusals} in its ${name} executor`,
      remedy: `raise ${fieldOf(name, 'maxQueueLength')} for bursts, and check the callers' deadlines and for a call that blocks a worker`,
    };
  }
  return {
    cause: 'QueueBytes',
    evidence: `${calls} fill the byte cap of ${member}, and ${refusals}`,
    remedy: 'raise spec.scheduler.maxQueueBytes',
  };
}
