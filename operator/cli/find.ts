import { UserError } from '../platform/errors.ts';
import { findMessages } from './find-messages.ts';
import { type OutputOptions, sayInTurn, warn } from './output.ts';
import { readSpan } from './positions.ts';
import { type BrokerOptions, reachBroker } from './reach-broker.ts';
import { describeMessage } from './shown-message.ts';

export interface FindOptions extends BrokerOptions, OutputOptions {
  readonly key?: string;
  readonly id?: string;
  readonly since?: string;
  readonly until?: string;
  readonly count: number;
}

export async function find(name: string, topic: string, options: FindOptions): Promise<void> {
  const { key, id, since, until, count: maxCount } = options;
  if ((key ?? id ?? since ?? until) === undefined)
    throw new UserError('give --key, --id, or a range of time with --since or --until');
  if (key === '' || id === '') throw new UserError(`${key === '' ? '--key' : '--id'} is empty`);
  const span = readSpan(options);
  using broker = await reachBroker(name, options);
  const batches = findMessages(broker, { topic, key, id, ...span, maxCount });
  let [next, count] = [await batches.next(), 0];
  for (; !next.done; next = await batches.next()) {
    count += next.value.length;
    if (!(await sayInTurn(next.value.map((message) => describeMessage(message, options)).join('\n')))) return;
  }
  if (next.value) warn(`there are more than these ${count}; give a larger --count, or --count all`);
  else if (count === 0) warn('no message was found');
}
