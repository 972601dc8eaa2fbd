import { z } from 'zod';
import { type Position, ResetPlan } from '../../runtime/control/message-commands.ts';
import { UserError } from '../platform/errors.ts';
import { type Broker, noSuch } from './broker.ts';
import { confirm } from './confirm.ts';
import { checkPast } from './moments.ts';
import { type OutputOptions, show } from './output.ts';
import { readPosition } from './positions.ts';
import { type BrokerOptions, reachBroker } from './reach-broker.ts';
import { countOf } from './shown-message.ts';
import { doInSteps } from './steps.ts';

export interface ResetOptions extends BrokerOptions, OutputOptions {
  readonly to: string;
  readonly topic?: string;
  readonly dryRun?: boolean;
  readonly yes?: boolean;
}

/** The counts are undefined for a group that broadcasts the topic, since only its consumers know where they are. */
interface TopicReset {
  readonly topic: string;
  readonly skipped: number | undefined;
  readonly readAgain: number | undefined;
}

export interface GroupReset {
  readonly group: string;
  readonly topics: readonly TopicReset[];
  readonly steps: readonly (ResetPlan & { readonly shard: string; readonly topic: string })[];
}

export async function reset(name: string, group: string, options: ResetOptions): Promise<void> {
  const to = readPosition('--to', options.to);
  if (typeof to === 'number') checkPast('--to', to, Date.now());
  using broker = await reachBroker(name, options);
  const plan = await planReset(broker, group, to, options.topic);
  const { dryRun = false } = options;
  if (!dryRun) {
    await confirm(`${describe(plan, 'will')}\nReset ${group}?`, options);
    await applyReset(broker, plan);
  }
  const text = dryRun ? describe(plan, 'would') : `reset ${group}\n${describe(plan, 'will')}`;
  show(options, { group, dryRun, topics: plan.topics }, () => text);
}

/** Finds the offsets to which a group would move, in one topic or in all that it reads. It changes nothing. */
export async function planReset(
  broker: Broker,
  group: string,
  to: Position,
  only?: string,
): Promise<GroupReset> {
  const steps = [];
  const topics = [];
  for (const topic of await chooseTopics(broker, group, only)) {
    const plans = await broker.askAll({ name: 'planReset', group, topic, to }, ResetPlan);
    if (plans.length === 0 && only !== undefined) throw noSuch('topic', topic);
    const sum = (field: 'skipped' | 'readAgain'): number | undefined =>
      plans.some(([, plan]) => plan[field] === undefined)
        ? undefined
        : plans.reduce((total, [, plan]) => total + plan[field]!, 0);
    topics.push({ topic, skipped: sum('skipped'), readAgain: sum('readAgain') });
    steps.push(...plans.map(([shard, plan]) => ({ ...plan, shard, topic })));
  }
  return { group, topics, steps };
}

export async function applyReset(broker: Broker, { group, steps }: GroupReset): Promise<void> {
  await doInSteps(steps, ({ shard, topic, topicId, offsets, effects }) =>
    broker.ask(shard, { name: 'reset', group, topic, topicId, offsets, effects }, z.null()),
  );
}

async function chooseTopics(broker: Broker, group: string, only: string | undefined): Promise<string[]> {
  const answers = await broker.askAll({ name: 'topicsOfGroup', group }, z.array(z.string()));
  if (answers.length === 0) throw noSuch('consumer group', group);
  const read = [...new Set(answers.flatMap(([, topics]) => topics))].sort();
  if (only === undefined && read.length === 0)
    throw new UserError(`${group} has read no topic yet; name one with --topic`);
  // A group's offset keeps a topic's messages on the disk, so a slip of the hand must not give it one.
  if (only !== undefined && read.length > 0 && !read.includes(only))
    throw new UserError(`${group} does not read "${only}"; its topics are ${read.join(', ')}`);
  return only === undefined ? read : [only];
}

function describe({ group, topics }: GroupReset, verb: 'will' | 'would'): string {
  const lines = topics.map(({ topic, skipped, readAgain }) =>
    skipped === undefined
      ? `${topic}: ${group} broadcasts it, so only the consumers that are running ${verb} move`
      : `${topic}: ${group} ${verb} skip ${countOf(skipped, 'message')}, and read ${readAgain} again`,
  );
  return lines.join('\n');
}
