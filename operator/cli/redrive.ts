import { z } from 'zod';
import type { DeadLetterReason } from '../../runtime/control/dead-letters.ts';
import {
  type DeadLetterPick,
  Picked,
  type PickedDeadLetter,
  Redriven,
} from '../../runtime/control/message-commands.ts';
import { UserError } from '../platform/errors.ts';
import { type Broker, noSuch } from './broker.ts';
import { OldMemberError } from './command-channel.ts';
import { type OutputOptions, show } from './output.ts';
import { readSpan } from './positions.ts';
import { type BrokerOptions, reachBroker } from './reach-broker.ts';
import { describeFailure, describeLabels } from './shown-message.ts';

/** A dry run lists this many dead letters, unless it is given a count. */
const LISTED = { usual: 20, max: 10_000 };
const Moved = z.object({ count: z.int(), done: z.int().min(1) });

export interface RedriveOptions extends BrokerOptions, OutputOptions {
  readonly count?: number;
  readonly dryRun?: boolean;
  readonly id?: string[];
  readonly key?: string[];
  readonly tag?: string[];
  readonly reason?: DeadLetterReason[];
  readonly error?: string;
  readonly since?: string;
  readonly until?: string;
}

export interface RedriveRequest {
  readonly group: string;
  /** Left out, every dead letter is picked. */
  readonly pick?: DeadLetterPick;
  readonly maxCount?: number;
}

export interface RedriveResult {
  readonly group: string;
  readonly count: number;
  /** This many of the dead letters that the group had at the start are not redriven. */
  readonly left: number;
}

export interface RedrivePreview extends RedriveResult {
  readonly deadLetters: readonly (PickedDeadLetter & { readonly shard: string })[];
}

export async function redrive(name: string, group: string, options: RedriveOptions): Promise<void> {
  const { id: ids, key: keys, tag: tags, reason: reasons, error: errorPart, count: maxCount } = options;
  // A shell variable that is not set must not pick every dead letter.
  for (const option of ['id', 'key', 'tag', 'error'] as const)
    if ([options[option]].flat().some((text) => text?.trim() === ''))
      throw new UserError(`--${option} is empty`);
  const pick = { ids, keys, tags, reasons, errorPart, ...readSpan(options) };
  const request = {
    group,
    maxCount,
    pick: Object.values(pick).some((it) => it !== undefined) ? pick : undefined,
  };
  using broker = await reachBroker(name, options);
  if (options.dryRun)
    return show(options, { ...(await previewRedrive(broker, request)), dryRun: true }, describePreview);
  const result = { ...(await redriveDeadLetters(broker, request)), dryRun: false };
  show(options, result, ({ count, left }) => `redrove ${count} dead letters to ${group}; ${left} are left`);
}

/** Counts the dead letters that a redrive would take, and lists the first of them. It changes nothing. */
export async function previewRedrive(
  broker: Broker,
  { group, pick, maxCount }: RedriveRequest,
): Promise<RedrivePreview> {
  const starts = await findStarts(broker, group);
  const total = countLeft(starts);
  const maxListed = Math.min(maxCount ?? LISTED.usual, LISTED.max);
  const enough = pick ? (maxCount ?? Infinity) : maxListed;
  const deadLetters = [];
  let picked = 0;
  try {
    for await (const { shard, page } of pickPages(broker, group, starts, pick ?? {})) {
      deadLetters.push(...page.slice(0, maxListed - deadLetters.length).map((it) => ({ shard, ...it })));
      if ((picked += page.length) >= enough) break;
    }
  } catch (error) {
    // Release 0.1 can count its dead letters, but not list them.
    if (pick || !(error instanceof OldMemberError)) throw error;
  }
  const count = Math.min(pick ? picked : total, maxCount ?? Infinity);
  return { group, count, left: Math.max(0, total - count), deadLetters };
}

/** A message that fails again meanwhile is left alone, so each is redriven once. */
export async function redriveDeadLetters(broker: Broker, request: RedriveRequest): Promise<RedriveResult> {
  const { group, pick, maxCount = Number.MAX_SAFE_INTEGER } = request;
  const starts = await findStarts(broker, group);
  let count = pick ? await redrivePicked(broker, { group, pick, maxCount }, starts) : 0;
  let left = 0;
  for (const [shard, { before, topicId }] of starts) {
    let step;
    do {
      // After a redrive of picked ones, this only counts the rest.
      const command = {
        name: 'redrive',
        group,
        before,
        topicId,
        maxCount: pick ? 0 : maxCount - count,
      } as const;
      step = await broker.ask(shard, command, Redriven.nullable());
      count += step?.count ?? 0;
    } while (!pick && step && step.left > 0 && count < maxCount);
    left += step?.left ?? 0;
  }
  return { group, count, left };
}

async function redrivePicked(
  broker: Broker,
  { group, pick, maxCount }: Required<RedriveRequest>,
  starts: readonly [string, Redriven][],
): Promise<number> {
  let count = 0;
  for await (const { shard, topicId, page } of pickPages(broker, group, starts, pick)) {
    for (const rest = page.map(({ queueOffset }) => queueOffset); rest.length > 0;) {
      const offsets = rest.slice(0, maxCount - count);
      const moved = await broker.ask(shard, { name: 'redrivePicked', group, topicId, offsets }, Moved);
      rest.splice(0, moved.done);
      if ((count += moved.count) === maxCount) return count;
    }
  }
  return count;
}

async function findStarts(broker: Broker, group: string): Promise<[string, Redriven][]> {
  const starts = await broker.askAll({ name: 'redrive', group, maxCount: 0 }, Redriven);
  if (starts.length === 0) throw noSuch('consumer group', group);
  return starts;
}

function countLeft(starts: readonly [string, Redriven][]): number {
  return starts.reduce((sum, [, { left }]) => sum + left, 0);
}

async function* pickPages(
  broker: Broker,
  group: string,
  starts: readonly [string, Redriven][],
  pick: DeadLetterPick,
): AsyncGenerator<{ shard: string; topicId: number; page: PickedDeadLetter[] }> {
  for (const [shard, { before, topicId = -1, left }] of starts) {
    for (let from = 0; left > 0 && from < before;) {
      const { picked, next } = await broker.ask(
        shard,
        { name: 'pickDeadLetters', group, topicId, from, before, pick },
        Picked,
      );
      from = next;
      yield { shard, topicId, page: picked };
    }
  }
}

function describePreview({ group, count, left, deadLetters }: RedrivePreview): string {
  const lines = deadLetters.map(({ id, topic, tag, keys, deadLetter }) =>
    [...describeLabels({ id, topic, tag, keys }), describeFailure(deadLetter)]
      .join(' ')
      .replaceAll('\n', '\\n'),
  );
  const more = lines.length > 0 && count > lines.length ? [`and ${count - lines.length} more`] : [];
  const head = `${group} has ${count} dead letters to redrive${left > 0 ? `, and ${left} that would be left` : ''}`;
  return [head, ...lines, ...more].join('\n  ');
}
