import { PurgePlan, Purged } from '../../runtime/control/message-commands.ts';
import { UserError } from '../platform/errors.ts';
import { type Broker, noSuch } from './broker.ts';
import { confirm } from './confirm.ts';
import { type OutputOptions, show } from './output.ts';
import { type BrokerOptions, reachBroker } from './reach-broker.ts';
import { countOf, DEAD_LETTER_PREFIX } from './shown-message.ts';
import { doInSteps } from './steps.ts';

export interface PurgeOptions extends BrokerOptions, OutputOptions {
  readonly deadLetters?: string;
  readonly dryRun?: boolean;
  readonly yes?: boolean;
}

export interface TopicPurge {
  readonly topic: string;
  readonly messages: number;
  /** These messages wait for their time, and will never be delivered. */
  readonly delayed: number;
  readonly steps: readonly (PurgePlan & { readonly shard: string; readonly topic: string })[];
}

export async function purge(name: string, given: string | undefined, options: PurgeOptions): Promise<void> {
  const { deadLetters, dryRun = false } = options;
  if ((given === undefined) === (deadLetters === undefined))
    throw new UserError('give either TOPIC or --dead-letters GROUP');
  const topic = given ?? DEAD_LETTER_PREFIX + deadLetters!;
  using broker = await reachBroker(name, options);
  const plan = await planPurge(broker, topic);
  if (!dryRun) await confirm(`Delete ${describe(plan)}? This cannot be undone.`, options);
  const { messages, delayed } = dryRun ? plan : await applyPurge(broker, plan);
  show(
    options,
    { topic, dryRun, messages, delayed },
    (it) => `${dryRun ? 'would delete' : 'deleted'} ${describe(it)}`,
  );
}

/** Counts what a topic has now, and notes where its queues end. It changes nothing. */
export async function planPurge(broker: Broker, topic: string): Promise<TopicPurge> {
  const plans = await broker.askAll({ name: 'planPurge', topic }, PurgePlan);
  const group = groupOf(topic);
  if (plans.length === 0)
    throw group === undefined ? noSuch('topic', topic) : noSuch('consumer group', group);
  const steps = plans.map(([shard, plan]) => ({ ...plan, shard, topic }));
  return { topic, ...addUp(steps), steps };
}

/** Deletes what the plan has counted and nothing newer. It resolves to how many of those messages were still there. */
export async function applyPurge(broker: Broker, { steps }: TopicPurge): Promise<Purged> {
  const counts = await doInSteps(steps, ({ shard, topic, topicId, ends, timersBefore }) =>
    broker.ask(shard, { name: 'purge', topic, topicId, ends, timersBefore }, Purged),
  );
  return addUp(counts);
}

function addUp(counts: readonly Purged[]): Purged {
  const sum = (field: keyof Purged): number => counts.reduce((total, it) => total + it[field], 0);
  return { messages: sum('messages'), delayed: sum('delayed') };
}

function groupOf(topic: string): string | undefined {
  return topic.startsWith(DEAD_LETTER_PREFIX) ? topic.slice(DEAD_LETTER_PREFIX.length) : undefined;
}

function describe({ topic, messages, delayed }: Omit<TopicPurge, 'steps'>): string {
  const group = groupOf(topic);
  if (group !== undefined) return `${countOf(messages, 'dead letter')} of ${group}`;
  return `${countOf(messages, 'message')}${delayed > 0 ? ` and ${countOf(delayed, 'delayed message')}` : ''} of ${topic}`;
}
