import type { TuningMode } from '../api/common.ts';
import type { TuningStatus } from '../api/status.ts';
import type { Explanation } from '../tuning/explain.ts';
import { duration, mean, mebibytes, percent, perSecond } from '../tuning/figures.ts';
import { isRoute } from '../tuning/method-names.ts';
import type { ClusterExplanation } from './inspect.ts';
import { type Cell, table } from './output.ts';
import { describeBusyCode } from './profile-text.ts';

const BAR_WIDTH = 40;
const SHOWN_ROWS = 10;
const SHOWN_FINDINGS = 4;

/** The history keeps this much of an explanation. */
type Drawn = Omit<ClusterExplanation, 'members'>;

/** Ages are counted back from `nowMs`. */
export function drawExplanation(
  found: Drawn,
  tuning: TuningStatus | undefined,
  mode: TuningMode,
  nowMs: number,
): string {
  return [
    drawStages(found),
    drawMethods(found),
    drawSlowCalls(found, nowMs),
    drawReplacements(found),
    drawQueues(found),
    stateCauses(found, tuning, mode, nowMs),
  ]
    .filter(Boolean)
    .join('\n\n');
}

export function drawStages({ stages, methods }: Drawn): string {
  if (stages.length === 0)
    return methods.some(({ running }) => running > 0) ? 'No call has begun or ended.' : 'No calls.';
  const longestMs = Math.max(...stages.map(({ ms }) => ms));
  const bar = (ms: number): string => '█'.repeat(Math.round((BAR_WIDTH * ms) / longestMs) || 0) || '▏';
  return table([['STAGE', 'MEAN', ''], ...stages.map(({ stage, ms }) => [stage, duration(ms), bar(ms)])]);
}

export function drawMethods({ methods, windowMs }: Drawn): string {
  const rate = (calls: number): number => perSecond((calls * 1000) / windowMs);
  return someRows(
    [
      methods.some(({ name }) => isRoute(name)) ? 'ROUTE' : 'METHOD',
      'CALLS/S',
      'UNSERVED/S',
      'LATE/S',
      'FAILED/S',
      'WAIT',
      'RUN',
      'ON THREAD',
      'RUNNING',
      'OLDEST',
    ],
    methods.map(
      ({ name, arrived, unserved, late, failed, completed, waitMs, runMs, threadMs, running, oldestMs }) => [
        name,
        ...[arrived, unserved, late, failed].map(rate),
        ...[waitMs, runMs, threadMs].map((ms) =>
          completed > 0 && ms > 0 ? duration(ms / completed) : undefined,
        ),
        running,
        running > 0 && oldestMs > 0 ? duration(oldestMs) : undefined,
      ],
    ),
  );
}

export function drawMembers({ members }: Explanation): string {
  return someRows(
    ['MEMBER', 'CPU', 'MEMORY', 'IO THREADS', 'WORKERS', 'RUNNING', 'QUEUED', 'RECV-Q', 'SEND-Q'],
    members.map(({ name, load }) => [
      name,
      `${load.usedCores.toFixed(2)}/${load.availableCores}`,
      mebibytes(load.residentBytes),
      ...[load.ioThreads, load.workers].map((pool) =>
        pool.length > 0 ? `${pool.length} at ${percent(mean(pool))}` : undefined,
      ),
      ...(['running', 'queued'] as const).map((field) =>
        load.executors.reduce((total, it) => total + it[field], 0),
      ),
      mebibytes(load.network.receiveQueueBytes),
      mebibytes(load.network.sendQueueBytes),
    ]),
    Infinity,
  );
}

export function drawQueues({ lateQueues }: Drawn): string {
  return someRows(
    ['GROUP', 'TOPIC', 'QUEUE', 'STATE', 'OWNER', 'MESSAGES', 'OLDEST'],
    lateQueues.map((it) => [
      it.group,
      it.topic,
      it.queueId,
      it.isStuck ? 'stuck' : 'behind',
      it.owner,
      it.messages,
      duration(it.oldestAgeMs),
    ]),
  );
}

function drawSlowCalls({ slowCalls }: Drawn, nowMs: number): string {
  return someRows(
    ['SLOW CALL', 'MEMBER', 'AGO', 'STAGES'],
    slowCalls.map(({ method, member, atMs, stagesMs }) => [
      method,
      member,
      duration(Math.max(0, nowMs - atMs)),
      Object.entries(stagesMs)
        .map(([stage, ms]) => `${stage} ${duration(ms)}`)
        .join(', '),
    ]),
  );
}

export function drawReplacements({ replacements }: Drawn): string {
  return someRows(
    [
      'LOST WORKER',
      'MEMBER',
      'AGO',
      'REASON',
      replacements.some(({ methods }) => methods.some(isRoute)) ? 'ROUTE' : 'METHOD',
    ],
    replacements.map(({ worker, member, agoMs, reason, methods }) => [
      worker,
      member,
      duration(agoMs),
      reason,
      methods.join(' or ') || undefined,
    ]),
  );
}

/** Merges the same fault in many members into one finding, so that it does not crowd out another fault. */
function distinct(findings: Explanation['findings']): Explanation['findings'] {
  const alike = Map.groupBy(findings, ({ cause, method, evidence }) =>
    method === undefined ? evidence : `${cause} ${method}`,
  );
  return [...alike.values()].map(([first, ...others]) => {
    const members = others.map(({ member }) => member);
    const also = members.length > SHOWN_FINDINGS ? `${members.length} more members` : members.join(', ');
    return also ? { ...first!, evidence: `${first!.evidence} (likewise on ${also})` } : first!;
  });
}

export function stateCauses(
  { findings, troubles, doubts, busyCode = [] }: Drawn,
  tuning: TuningStatus | undefined,
  mode: TuningMode,
  nowMs = Date.now(),
): string {
  const [first, ...others] = distinct(findings);
  const lines = troubles.map((trouble) => `Trouble: ${trouble}`);
  const code = busyCode.flatMap(describeBusyCode).map((clause) => `Code:  ${clause}.`);
  const backlog = describeBacklog(tuning);
  if (first) lines.push(`Cause: ${first.evidence}.`, ...code, `To do: ${first.remedy}.`);
  else if (troubles.length + doubts.length + backlog.length === 0) lines.push('Nothing is wrong.');
  lines.push(...others.slice(0, SHOWN_FINDINGS).map(({ evidence }) => `Also:  ${evidence}.`));
  lines.push(...doubts.slice(0, SHOWN_FINDINGS).map((doubt) => `Unsure: ${doubt}.`), ...backlog);
  const last = tuning?.changes?.at(-1);
  const action = last
    ? `${last.message} (${duration(Math.max(0, nowMs - Date.parse(last.time)))} ago)`
    : 'It has changed nothing.';
  if (tuning) lines.push(`Tuner: ${mode === 'Auto' ? action : tuning.reason}`);
  if (tuning?.pinned)
    lines.push(`Pinned: ${tuning.pinned.join(', ')}; sluice resize --auto gives them back to the tuner.`);
  return lines.join('\n');
}

function describeBacklog(tuning: TuningStatus | undefined): string[] {
  return tuning?.backlog ? [`Backlog: ${tuning.backlog}`] : [];
}

function someRows(heading: Cell[], rows: Cell[][], most = SHOWN_ROWS): string {
  if (rows.length === 0) return '';
  const rest = rows.length > most ? `\nand ${rows.length - most} more` : '';
  return table([heading, ...rows.slice(0, most)]) + rest;
}
